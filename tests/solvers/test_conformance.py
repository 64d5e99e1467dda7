import threading

import pytest

from optmdp.models import MODELS
from optmdp.solvers import Attempt
from optmdp.solvers.conformance import check_backend
from tests.solvers.faulty import Borrowed, Liar, Raiser


def test_the_suite_covers_every_model():
    assert set(check_backend("native")) == set(MODELS)


@pytest.mark.parametrize("name", ["scs", "clarabel", "highs", "scip"])
def test_the_standard_backends_conform(name):
    assert "estom" in check_backend(name)


class Vandal(Borrowed):
    def attempt(self, model, request):
        model.costs[:] = 0
        return super().attempt(model, request)


class Reuser(Borrowed):
    def attempt(self, model, request):
        x = super().attempt(model, request).x
        if request.warm_start is None:
            return Attempt(x)
        request.warm_start[:] = x
        return Attempt(request.warm_start)


class Drifter(Borrowed):
    calls = 0

    def attempt(self, model, request):
        self.calls += 1
        x = super().attempt(model, request).x ** (1 + 1e-8 * self.calls)
        return Attempt(x / x.sum(axis=-1, keepdims=True))


class Holder(Borrowed):
    def attempt(self, model, request):
        self.handle = threading.Lock()
        return super().attempt(model, request)


class Idler(Borrowed):
    def solves(self, model):
        return False


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (Liar, "a cold solve is inaccurate"),
        (Raiser, "is failed.*PanicException"),
        (Vandal, "changed the model's data"),
        (Reuser, "overwrote an earlier answer"),
        (Drifter, "another answer the second time"),
        (Holder, "cannot be pickled"),
        (Idler, "solves no model"),
    ],
)
def test_each_fault_is_found(kind, fault):
    with pytest.raises(AssertionError, match=fault):
        check_backend(kind())
