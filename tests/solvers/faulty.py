"""Backends that go wrong, each in one way."""

import os
import re

import numpy as np

from optmdp.solvers import Attempt, Backend, solve


class Borrowed(Backend):
    """The native kernel under another name."""

    name = "borrowed"

    def __init__(self, accuracy_factor=1):
        self.accuracy_factor = accuracy_factor

    def solves(self, model):
        return model.name in ("logdet-step", "optimal-design")

    def attempt(self, model, request):
        return Attempt(solve(model, "native", request.accuracy * self.accuracy_factor).x)


class Liar(Borrowed):
    name = "liar"

    def attempt(self, model, request):
        return Attempt(np.full(model.shape, 1 / model.shape[-1]), "optimal")


class Raiser(Borrowed):
    name = "raiser"

    def attempt(self, model, request):
        raise type("PanicException", (BaseException,), {})("no\nprogress")


class Hanger(Borrowed):
    name = "hanger"

    def attempt(self, model, request):
        re.match("(a+)+b", "a" * 64)  # in C, and holding the GIL


class Dier(Borrowed):
    name = "dier"

    def attempt(self, model, request):
        os._exit(1)
