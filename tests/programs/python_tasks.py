"""python_tasks.py SCENARIO [uvloop]: tasks, generators and pools.

It prints what its own clock says: for each path, the visits, and the seconds just inside and just outside the marks.
"""

import asyncio
import contextlib
import functools
import gc
import inspect
import json
import os
import resource
import signal
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pycaliper
from pycaliper import annotate_function, region
from pycaliper.config_manager import ConfigManager
from pycaliper.instrumentation import begin_region, end_region
from pycaliper.loop import Loop

OWN = defaultdict(lambda: {"visits": [], "least": [], "most": []})


@contextlib.contextmanager
def clock(path, bound):
    start = time.perf_counter()
    try:
        yield
    finally:
        OWN[path][bound].append(time.perf_counter() - start)


@contextlib.contextmanager
def timed(path):
    """A region that is expected at this path."""
    with clock(path, "most"), region(path.split("/")[-1]), clock(path, "least"):
        OWN[path]["visits"].append(1)
        yield


def run(coroutine):
    if "uvloop" in sys.argv:
        import uvloop

        return uvloop.run(coroutine)
    return asyncio.run(coroutine)


async def sleep_in(path, seconds):
    with timed(path):
        await asyncio.sleep(seconds)


@annotate_function
async def decorated(path, seconds):
    OWN[path]["visits"].append(1)
    with clock(path, "least"):
        await asyncio.sleep(seconds)
    return seconds


async def call(function, path, *arguments):
    with clock(path, "most"):
        return await function(path, *arguments)


def two():
    async def main():
        with timed("main"):
            await asyncio.gather(sleep_in("main/short", 0.1), sleep_in("main/long", 0.3))

    run(main())


def two_in_trio():
    import trio

    async def child(path, seconds):
        with timed(path):
            await trio.sleep(seconds)

    async def main():
        with timed("main"):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(child, "main/short", 0.1)
                nursery.start_soon(child, "main/long", 0.3)

    trio.run(main)


def busy():
    async def spin(name):
        with timed(name):
            for _ in range(8):
                until = time.process_time() + 0.02
                while time.process_time() < until:
                    pass
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(spin, "abc"))

    run(main())


def under_the_thread():
    async def main():
        assert await call(decorated, "main/decorated", 0.1) == 0.1
        await asyncio.create_task(sleep_in("main/next", 0.1))
        await asyncio.sleep(0.05)
        await asyncio.to_thread(sleep_on_thread, "main/on_thread", 0.1)

    with timed("main"):
        run(main())


def across_main_tasks():
    async def begin():
        STACK.enter_context(timed("long"))
        await sleep_in("long/first", 0.02)

    async def end():
        await sleep_in("long/second", 0.02)
        STACK.close()

    run(begin())
    run(end())
    loop = asyncio.new_event_loop()
    loop.run_until_complete(begin())
    loop.run_until_complete(loop.create_task(end()))
    loop.close()
    STACK.enter_context(timed("long"))
    run(end())


def across_main_tasks_of_trio():
    import trio

    async def end():
        await trio.sleep(0.02)
        STACK.close()

    STACK.enter_context(timed("long"))
    trio.run(end)


def across_any_tasks():
    async def begin():
        STACK.enter_context(timed("long"))

    async def main():
        await asyncio.create_task(begin())
        await asyncio.sleep(0.02)
        STACK.close()

    run(main())


STACK = contextlib.ExitStack()


def main_works_meanwhile():
    async def main():
        with region("main"):
            OWN["main"]["visits"].append(1)
            child = asyncio.create_task(sleep_in("main/child", 0.2))
            await asyncio.sleep(0)
            with clock("main", "least"):
                time.sleep(0.1)
            await child

    with clock("main", "most"):
        run(main())


def unmarked_children():
    async def work():
        time.sleep(0.05)

    async def parent():
        with timed("parent"):
            await asyncio.gather(work(), work())

    async def main():
        await asyncio.create_task(parent())

    run(main())


def loaded_again():
    import importlib

    importlib.reload(pycaliper)
    two_in_trio()


def sleep_on_thread(path, seconds):
    with timed(path):
        time.sleep(seconds)


def endings():
    async def fails():
        with timed("main/group/fails"):
            await asyncio.sleep(0.05)
            raise ValueError

    async def pair():
        with clock("main/pair", "most"):
            begin_region("pair")
            OWN["main/pair"]["visits"].append(1)
            with clock("main/pair", "least"):
                await asyncio.sleep(0.08)
            end_region("pair")

    async def main():
        with timed("main"):
            paired = asyncio.create_task(pair())
            with contextlib.suppress(ExceptionGroup), region("group"):  # noqa: F821
                async with asyncio.TaskGroup() as group:
                    group.create_task(fails())
                    group.create_task(call(decorated, "main/group/decorated", 60))
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(sleep_in("main/late", 60), 0.05)
            asyncio.create_task(sleep_in("never", 60)).cancel()
            await paired
            asyncio.create_task(sleep_in("main/left", 60))
        await asyncio.sleep(0.05)

    run(main())


def loops_on_threads():
    async def main(name):
        with region(name):
            await asyncio.gather(*(sleep_in(f"{name}/task", 0.03 * number) for number in (1, 2, 3)))

    threads = [threading.Thread(target=lambda name=name: run(main(name))) for name in "abc"]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))


def without_create_task():
    def plain(function):
        return functools.wraps(function)(lambda *arguments: function(*arguments))

    async def hidden(path, seconds):
        await decorated.__wrapped__(path, seconds)

    async def main():
        pairs = [(decorated, "decorated", 0.1), (annotate_function(plain(hidden)), "hidden", 0.2)]
        await asyncio.gather(*(asyncio.Task(call(*pair)) for pair in pairs))

    run(main())


def pool():
    with ThreadPoolExecutor(2) as workers:
        with region("submit"):
            context = pycaliper.current_context()
        list(workers.map(context.run, [sleep_on_thread] * 3, ["submit/job"] * 3, [0.03] * 3))
        workers.submit(sleep_on_thread, "alone", 0.01).result()
    with region("other"), context:
        sleep_on_thread("submit/here", 0.01)

    async def entered(name):
        with context:
            await sleep_in(f"submit/{name}", 0.05)
        await sleep_in(name, 0.02)

    async def main():
        await asyncio.gather(entered("a"), entered("b"))

    run(main())


@annotate_function
def numbers(path):
    OWN[path]["visits"].append(1)
    with region("inner"), Loop("steps") as steps:
        for number in range(3):
            steps.start_iteration(number)
            with clock(path, "least"):
                time.sleep(0.02)
            yield number
            steps.end_iteration()


@annotate_function
async def arrivals(path):
    OWN[path]["visits"].append(1)
    with region("inner"):
        for number in range(3):
            with clock(path, "least"):
                await asyncio.sleep(0.02)
            yield number


def generators():
    async def consume(name):
        path = f"{name}/arrivals"
        with region(name):
            items, item = arrivals(path), 0
            while item is not None:
                with clock(path, "most"):
                    item = await anext(items, None)  # noqa: F821
                await sleep_in(f"{name}/use", 0.03)

    async def main():
        await asyncio.gather(consume("a"), consume("b"))

    with region("main"):
        both = [numbers("main/numbers"), numbers("main/numbers")]
        for _ in range(4):
            with clock("main/numbers", "most"):
                [next(items, None) for items in both]
            sleep_on_thread("main/use", 0.03)
    run(main())


def protocols():
    """A marked function does what the plain one does."""

    def echo(log):
        try:
            log.append((yield 1))
            yield 2
        except KeyError:
            yield "caught"
        finally:
            log.append("end")
        return "result"

    async def async_echo(log):
        try:
            log.append((yield 1))
            yield 2
        except KeyError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            log.append("end")

    def of_generator(function):
        log = []
        items = function(log)
        log += [next(items), items.send("sent"), items.throw(KeyError)]
        try:
            next(items)
        except StopIteration as stop:
            log.append(stop.value)
        next(function(log))
        return log

    async def of_async_generator(function, log):
        items = function(log)
        log += [await items.asend(None), await items.asend("sent"), await items.athrow(KeyError)]
        await items.aclose()
        KEPT.append(function(log))
        await KEPT[-1].asend(None)

    assert of_generator(annotate_function(echo)) == of_generator(echo)
    logs = [], []
    for function, log in zip((async_echo, annotate_function(async_echo)), logs, strict=True):
        run(of_async_generator(function, log))
    assert logs[0] == logs[1] and logs[0].count("end") == 2
    assert inspect.iscoroutinefunction(decorated) and inspect.isgeneratorfunction(numbers)
    assert inspect.isasyncgenfunction(arrivals) and list(inspect.signature(decorated).parameters) == ["path", "seconds"]

    async def main():
        task = asyncio.create_task(sleep_in("seen", 60))
        await asyncio.sleep(0)
        assert inspect.iscoroutine(task.get_coro()) and "sleep_in() running at" in repr(task)
        assert [frame.f_code.co_name for frame in task.get_stack()] == ["sleep_in"]
        with ProcessPoolExecutor(1) as processes:
            assert await asyncio.get_running_loop().run_in_executor(processes, abs, -1) == 1

    run(main())


KEPT = []


def destroyed():
    """The garbage collector ends a task inside a region of the same name."""

    async def lost():
        with region("same"):
            await asyncio.get_running_loop().create_future()

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        asyncio.create_task(lost())
        await asyncio.sleep(0)
        with region("same"):
            gc.collect()
            await sleep_in("same/after", 0.01)

    run(main())


def late_start():
    async def main():
        await asyncio.sleep(0)
        assert not pycaliper.is_initialized()
        pycaliper.config_preset({"CALI_NAMES": "current"})
        with region("main"):
            manager = ConfigManager(sys.argv[-1])
            manager.start()
            await asyncio.gather(sleep_in("main/short", 0.05), sleep_in("main/long", 0.1))
        manager.flush()

    run(main())


def paused():
    async def waits(until):
        OWN["waits"]["visits"].append(1)
        with region("waits"):
            await until.wait()

    async def sleep(path, seconds):
        with clock(path, "least"):
            await asyncio.sleep(seconds)

    async def main():
        done = asyncio.Event()
        with clock("waits", "most"):
            task = asyncio.create_task(waits(done))
            await asyncio.sleep(0)
            await sleep("waits", 0.05)
            pycaliper.pause()
            await sleep("pause", 0.2)
            pycaliper.resume()
            await sleep("waits", 0.05)
            done.set()
            await task
        OWN["waits"]["most"].append(-sum(OWN.pop("pause")["least"]))

    run(main())


def killed():
    async def main():
        with region("main"):
            KEPT.append(asyncio.create_task(sleep_in("main/stuck", 60)))
            await asyncio.sleep(0)
            await asyncio.sleep(0.2)
            os.kill(os.getpid(), signal.SIGTERM)

    run(main())


def many():
    """Prints by how many KiB the last 50,000 of 60,000 tasks have raised the peak of memory."""

    @annotate_function
    async def task():
        await asyncio.sleep(0)

    @annotate_function
    async def chain(left, done):
        await asyncio.sleep(0)
        KEPT[:] = [asyncio.create_task(chain(left - 1, done))] if left else [done.set()]

    async def main(count):
        for _ in range(count // 200):
            await asyncio.gather(*(task() for _ in range(100)))
        done = asyncio.Event()
        await chain(count // 2 - 1, done)
        await done.wait()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before = run(main(10_000))
    print(run(main(50_000)) - before)
    sys.exit()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print(json.dumps({path: {key: sum(values) for key, values in own.items()} for path, own in OWN.items()}))
