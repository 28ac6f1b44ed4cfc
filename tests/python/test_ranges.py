"""`gpuwhy.range` and `gpuwhy.step` mark what they enclose, and refuse what they would time wrongly."""

import gpuwhy
import pytest


def test_ranges_mark_blocks_and_functions_and_select_their_work(python):
    run = python.record(
        """
        with gpuwhy.range("outer é"):
            assert work(2) == 2 and work.__name__ == "work"
            steps(5, "other")
        """,
        before="""
            cuda.init()
            @gpuwhy.range("decorated")
            def work(count):
                steps(count, "mine")
                return count
            work(1)
        """,
    )
    assert list(run.ranges["name"]) == ["outer é", "decorated"]
    assert list(run.select(range="decorated").kernels["name"]) == ["mine"] * 2
    with pytest.raises(gpuwhy.Error, match="no range or phase is named 'typo'"):
        run.select(range="typo")


@pytest.mark.parametrize("ranges", ['gpuwhy.range("a"), gpuwhy.range("b")', '[gpuwhy.range("a")] * 2'])
def test_ranges_of_coroutines_may_overlap(python, ranges):
    run = python.record(
        f"""
        async def task(marked, turns):
            with marked:
                for _ in range(turns):
                    await asyncio.sleep(0)
        async def both(first, second):
            await asyncio.gather(task(first, 1), task(second, 5))
        asyncio.run(both(*({ranges})))
        """,
        before="import asyncio; cuda.init()",
    )
    first, second = zip(run.ranges["start_ns"], run.ranges["end_ns"], strict=True)
    assert first[0] < second[0] < first[1] < second[1]


def test_selected_steps_have_their_length(python):
    run = python.record(
        """
        for _ in range(12):
            with gpuwhy.step():
                steps(2)
            time.sleep(0.02)
        """
    )
    selected = run.select(range="step").report["devices"][0]["steps"]
    assert 4_000_000 <= selected["median_ns"] <= run.report["devices"][0]["steps"]["median_ns"] - 19_000_000


@pytest.mark.parametrize("decorator", ["gpuwhy.step", "gpuwhy.step()"])
def test_a_marked_step_is_the_step_whatever_repeats_inside_it(python, decorator):
    run = python.record(
        "assert [answer(5) for _ in range(8)] == [5] * 8",
        before=f"""
            cuda.init()
            @{decorator}
            def answer(count):
                steps(count)
                return count
        """,
    )
    assert list(zip(run.ranges["kind"], run.ranges["domain"], strict=True)) == [("step", "gpuwhy.step")] * 8
    assert run.report["devices"][0]["steps"]["operations"] == 5


def test_a_step_that_would_mark_nothing_says_so(recwarn):
    with gpuwhy.step():
        pass
    gpuwhy.step(print)
    assert len(recwarn) == 0
    gpuwhy.step()
    assert "with gpuwhy.step():" in str(recwarn[0].message)
    assert recwarn[0].filename == __file__
    with pytest.raises(TypeError, match="no name"):
        gpuwhy.step("train")


def test_a_range_refuses_what_it_would_time_wrongly():
    with pytest.raises(TypeError, match="needs a name"):
        gpuwhy.range(print)
    with pytest.raises(TypeError, match="generator"):
        gpuwhy.range("batches")(lambda: (yield))
