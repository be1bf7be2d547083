"""Decides when and where each job runs.

A hop to a thread costs more than a tiny job does, so those run on the event loop, a few
milliseconds of them at a time. Others go to a thread, and the requests that arrive meanwhile make
the next batch: nothing waits for a timer. Long jobs have a thread of their own.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from ..ops.errors import LimitError
from ..ops.limits import Limits
from ..ops.reference import Backend
from .batching import Job, ModelJob, Outcomes, Tensors, run_batch
from .errors import Departed
from .metrics import Metrics
from .settings import Settings

Result = TypeVar("Result")

# In multiply-adds, of which the cpu back end does about 3e10 a second.
_TINY_WORK = 3e7
_TINY_WORK_UNTUNED = 1e5  # back ends that may take a Python step for each row
_SHORT_WORK = 3e9

_TURN_SECONDS = 0.005
# Listening for a client to leave costs a task, so only those who wait this long get one.
_PATIENCE_SECONDS = 0.02


class _Ticket:
    __slots__ = ("departure", "job", "result", "watcher")

    def __init__(self, job: Job, departure: Callable[[], Awaitable[Any]]) -> None:
        self.job, self.departure = job, departure
        self.result: asyncio.Future[Tensors] = asyncio.get_running_loop().create_future()
        self.watcher: asyncio.Task[None] | None = None

    async def watch(self) -> None:
        await self.departure()
        if not self.result.done():
            self.result.set_exception(Departed("the client has gone"))


class _Lane:
    """A queue, and the thread that serves it."""

    def __init__(self, name: str, limits: Limits) -> None:
        self.limits = limits
        self.waiting: deque[_Ticket] = deque()
        self.thread = ThreadPoolExecutor(1, f"lodserve-{name}")
        self.busy = False  # running a batch, or about to look for one


class Engine:
    def __init__(self, settings: Settings, backend: Backend, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics

        def capped(work: float) -> Limits:
            return replace(settings.limits, max_work=min(work, settings.max_work))

        self._inline = capped(_TINY_WORK if backend.name == "cpu" else _TINY_WORK_UNTUNED)
        self._tiny = _Lane("tiny", self._inline)
        self._short = _Lane("short", capped(_SHORT_WORK))
        self._long = _Lane("long", settings.limits)
        self._helpers = ThreadPoolExecutor(2, "lodserve-codec")
        self._turn_ends: float | None = None
        self._sweep: asyncio.TimerHandle | None = None

    def run_at_once(self, job: Job) -> Tensors | None:
        """The outputs of a tiny op, if nothing waits and this turn of the loop has time for it."""
        if type(job) is ModelJob or job.work > self._inline.max_work or self._tiny.busy:
            return None
        if self._turn_ends is None:
            self._turn_ends = time.perf_counter() + _TURN_SECONDS
            asyncio.get_running_loop().call_soon(setattr, self, "_turn_ends", None)
        elif time.perf_counter() > self._turn_ends:
            return None
        return job.run(self._inline)

    async def run(self, job: Job, departure: Callable[[], Awaitable[Any]]) -> Tensors:
        """The job's outputs. If `departure` returns while the job waits, it is dropped."""
        ticket = _Ticket(job, departure)
        self._enqueue(ticket)
        try:
            return await ticket.result
        finally:
            if ticket.watcher:
                ticket.watcher.cancel()
                ticket.watcher = None  # a cycle for each request would mean long pauses to collect

    async def offload(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Do something slow, such as decoding a large body, off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._helpers, work, *arguments)

    def _enqueue(self, ticket: _Ticket) -> None:
        job = ticket.job
        if job.kind is None and job.work <= self._inline.max_work:
            lane = self._tiny
        else:
            lane = self._short if job.work <= self._short.limits.max_work else self._long
        lane.waiting.append(ticket)
        if not lane.busy:
            # Not at once: others that arrive in this turn of the loop can then share the batch.
            lane.busy = True
            ticket.result.get_loop().call_soon(self._advance, lane)

    def _advance(self, lane: _Lane) -> None:
        loop, deadline = asyncio.get_running_loop(), time.perf_counter() + _TURN_SECONDS
        while batch := self._take(lane):
            jobs = [ticket.job for ticket in batch]
            if sum([job.work for job in jobs]) > self._inline.max_work:
                self._run_in_thread(lane, batch, jobs)
                return
            self._deliver(batch, run_batch(jobs, self._inline), self._inline)
            if lane.waiting and time.perf_counter() > deadline:
                loop.call_soon(self._advance, lane)
                return
        lane.busy = False

    def _run_in_thread(self, lane: _Lane, batch: list[_Ticket], jobs: list[Job]) -> None:
        def finish(running: asyncio.Future[Outcomes]) -> None:
            self._deliver(batch, running.result(), lane.limits)
            self._advance(lane)

        for ticket in batch:
            # A request that is running keeps its claim on memory, wanted or not.
            if ticket.watcher:
                ticket.watcher.cancel()
        loop = asyncio.get_running_loop()
        loop.run_in_executor(lane.thread, run_batch, jobs, lane.limits).add_done_callback(finish)
        if self._sweep is None:
            self._sweep = loop.call_later(_PATIENCE_SECONDS, self._watch_waiting)

    def _take(self, lane: _Lane) -> list[_Ticket]:
        """The job that has waited longest, and as many of its kind as fit beside it."""
        waiting = lane.waiting
        while waiting and waiting[0].result.done():
            waiting.popleft()
        if not waiting:
            return []
        batch = [waiting.popleft()]
        first = batch[0].job
        if first.kind is None or lane is self._long:
            return batch
        rows, work, peak_bytes = first.rows, first.work, first.peak_bytes
        for _ in range(len(waiting)):
            ticket = waiting.popleft()
            job = ticket.job
            if ticket.result.done():
                continue
            if (
                job.kind == first.kind
                and rows + job.rows <= self._settings.max_batch_rows
                and work + job.work <= lane.limits.max_work
                and peak_bytes + job.peak_bytes <= lane.limits.max_tensor_bytes
            ):
                batch.append(ticket)
                rows, work = rows + job.rows, work + job.work
                peak_bytes += job.peak_bytes
            else:
                waiting.append(ticket)
        return batch

    def _deliver(self, batch: list[_Ticket], outcomes: Outcomes, limits: Limits) -> None:
        if name := batch[0].job.model_name:
            for jobs in outcomes.runs:
                self._metrics.count_batch(name, len(jobs), sum([job.rows for job in jobs]))
        for ticket, outcome in zip(batch, outcomes.each, strict=True):
            if ticket.result.done():
                continue
            if not isinstance(outcome, Exception):
                ticket.result.set_result(outcome)
            elif (
                isinstance(outcome, LimitError)
                and outcome.limit == "max_work"
                and limits.max_work < self._settings.max_work
            ):
                # Sizes that depend on values made it longer than foretold: it needs a slower lane.
                ticket.job.work, ticket.watcher = int(limits.max_work) + 1, None
                self._enqueue(ticket)
            else:
                ticket.result.set_exception(outcome)

    def _watch_waiting(self) -> None:
        loop, lanes = asyncio.get_running_loop(), (self._short, self._long)
        for lane in lanes:
            for ticket in lane.waiting:
                if ticket.watcher is None and not ticket.result.done():
                    ticket.watcher = loop.create_task(ticket.watch())
        busy = any(lane.busy for lane in lanes)
        self._sweep = loop.call_later(_PATIENCE_SECONDS, self._watch_waiting) if busy else None
