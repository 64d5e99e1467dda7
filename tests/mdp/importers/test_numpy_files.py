import contextlib
import io
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_allclose

from optmdp import InputError
from optmdp.mdp import make_mdp
from tests.instances import signed_mdp

# Action 1 moves to state 1, which pays 2 for ever.
P, R = np.array([np.eye(2), [[0, 1], [0, 1]]]), np.array([[1, 0], [2, 2]])


@pytest.fixture
def load(tmp_path):
    def load(options="", **arrays):
        np.savez(tmp_path / "mine.npz", **arrays)
        return make_mdp(f"{tmp_path / 'mine.npz'}{options}")

    return load


def test_factors(load):
    mdp = signed_mdp()
    psi = [mdp.psi.dense(h, 3, 4) for h in range(2)]
    loaded = load(phi=mdp.features.dense(), psi=psi, theta=mdp.theta, start=2)
    assert_allclose(loaded.q_values(loaded.losses), mdp.q_values(mdp.losses))
    assert loaded.start.tolist() == [0, 0, 1, 0]


def test_tables(load):
    assert load(":horizon=4", P=P, R=R).optimal_return() == pytest.approx(6)
    assert load(transitions=P, rewards=R, horizon=4.0, start=1).optimal_return() == 8
    assert load(":horizon=2,start=1", P=P, R=R, horizon=4, start=0).optimal_return() == 4
    assert load(":horizon=2,features=low-rank", P=P, losses=R / 2).dimension == 3


def test_further_arrays_are_noted_and_never_read(load):
    mdp = load(":horizon=2", P=P, cost=R, gamma=0.5, start=1, remarks=np.array([{}]))
    assert mdp.plan()[1] == 2 + 0.5 * 2
    assert mdp.notes == ("mine.npz: ignored the arrays remarks",)


def test_icu_sepsis_s_names_put_the_state_first_even_where_shapes_cannot_show_it(load):
    rewards = np.broadcast_to(R[..., None], (2, 2, 2))
    mdp = load(":horizon=4", tx_mat=P.swapaxes(0, 1), r_mat=rewards, d_0=[1.0, 0.0])
    assert mdp.optimal_return() == pytest.approx(6)


@pytest.mark.parametrize(("horizon", "expected"), [(20, 0.792216410055), (500, 0.875141699610)])
@pytest.mark.long
def test_icu_sepsis(public_mdps, horizon, expected):
    mdp = make_mdp(f"{public_mdps}/icu_sepsis.npz:horizon={horizon}")
    assert mdp.optimal_return() == pytest.approx(expected, abs=1e-11)


def test_the_layout_in_memory_does_not_matter(load):
    odd = load(":horizon=4", P=np.asfortranarray(P.astype(">f2")), R=R.astype(np.uint8))
    assert odd.optimal_return() == pytest.approx(6)


@pytest.mark.parametrize(
    ("options", "arrays", "message"),
    [
        ("", {"P": P, "R": R}, "needs a horizon"),
        ("", {"P": P, "horizon": [1, 2]}, "whole number"),
        ("", {"arr_0": P}, "holds arr_0.*transitions="),
        ("", {}, "no arrays"),
        (":horizon=2", {"P": P, "avaliable": R}, "did you mean 'available'"),
        (":horizon=2", {"P": P, "theta": R}, "unknown array 'theta'"),
        (":horizon=2", {"P": P, "transitions": P}, "two names"),
        (":horizon=2", {"P": P * 1j}, "real numbers"),
        (":horizon=2", {"P": P, "R": R.astype(str)}, "real numbers"),
        (":horizon=2", {"P": P, "start": 0.5}, "no state 0.5"),
        (":horizon=2", {"P": P / 2}, r"^[^ ]*mine.npz:horizon=2: the probabilities of state 0"),
        (":horizon=2", {"features": np.ones((1, 1, 1, 1))}, "1 layers"),
        ("", {"features": np.ones((2, 1, 1, 1))}, "mine.npz.*give psi"),
    ],
)
def test_refusals_name_the_cause(load, options, arrays, message):
    with pytest.raises(InputError, match=message):
        load(options, **arrays)


def test_nothing_is_unpickled(load, tmp_path):
    class Witness:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    with pytest.raises(InputError, match="pickled"):
        load(":horizon=2", P=np.array([Witness()]))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_file_is_refused_or_unchanged(tmp_path, save):
    path = tmp_path / "mine.npz"
    save(path, P=P, R=R, start=1)
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        flipped = whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :]
        for content in whole[:place], flipped:
            path.write_bytes(content)
            with contextlib.suppress(InputError):
                mdp = make_mdp(f"{path}:horizon=4")
                assert mdp.rewards is not None, place
                assert mdp.optimal_return() == 8, place


def test_a_header_that_promises_too_much_is_refused(tmp_path):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)})
    with zipfile.ZipFile(tmp_path / "mine.npz", "w") as archive:
        archive.writestr("P.npy", header.getvalue())
    with pytest.raises(InputError, match="damaged"):
        make_mdp(tmp_path / "mine.npz")
