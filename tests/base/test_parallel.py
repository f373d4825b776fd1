import pytest

from fewatoms.base.parallel import in_waves, map_threads, spare_threads


@pytest.mark.parametrize(("items", "spare"), [(1, 6), (2, 3), (4, 1), (9, 1)])
def test_threads_without_an_item_are_lent_to_those_with_one(items, spare):
    assert list(map_threads(lambda _: spare_threads(), range(items), 6)) == [spare] * items
    assert spare_threads() == 1


def test_a_wave_follows_the_one_before():
    calls = []
    in_waves(lambda *call: calls.append(call), 7, 4, 3)
    assert sorted(calls) == [(item, stage) for item in range(7) for stage in range(4)]
    for place, (item, stage) in enumerate(calls):
        assert not {(item - 1, stage), (item, stage - 1), (item - 3, 3)} & set(calls[place:])


def test_an_error_in_a_wave_is_raised():
    with pytest.raises(ZeroDivisionError):
        in_waves(lambda item, stage: 1 / (item + stage - 2), 5, 3, 2)
