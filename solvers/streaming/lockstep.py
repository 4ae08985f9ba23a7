"""Many iterative solves that share their passes over the data.

Each runs as ordinary code on a thread of its own. When all are waiting on a question, one pass answers them all.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from queue import SimpleQueue
from typing import TypeVar

from solvers.streaming.questions import Answer, Question

Outcome = TypeVar("Outcome")
Ask = Callable[[Question], Answer]
OnePass = Callable[[list[Question]], list[Answer]]


def in_lockstep(tasks: Sequence[Callable[[Ask], Outcome]], one_pass: OnePass, most_at_once: int) -> list[Outcome]:
    waves = (tasks[first : first + most_at_once] for first in range(0, len(tasks), most_at_once))
    return [outcome for wave in waves for outcome in _wave(wave, one_pass)]


def _wave(tasks: Sequence[Callable[[Ask], Outcome]], one_pass: OnePass) -> list[Outcome]:
    # Each running task posts one message a turn: a question, or its own end.
    inbox: SimpleQueue[tuple[Question, Future[Answer]] | Future[Outcome]] = SimpleQueue()

    def ask(question: Question) -> Answer:
        reply: Future[Answer] = Future()
        inbox.put((question, reply))
        return reply.result()

    with ThreadPoolExecutor(len(tasks)) as threads:
        runs = [threads.submit(copy_context().run, task, ask) for task in tasks]
        for run in runs:
            run.add_done_callback(inbox.put)
        running, failure = len(runs), None
        while running:
            messages = [inbox.get() for _ in range(running)]
            asked = [message for message in messages if isinstance(message, tuple)]
            running = len(asked)
            failures = (message.exception() for message in messages if isinstance(message, Future))
            failure = failure or next(filter(None, failures), None)
            try:
                if asked and not failure:
                    answers = one_pass([question for question, _ in asked])
                    for (_, reply), answer in zip(asked, answers, strict=True):
                        reply.set_result(answer)
            # A host may stop a fit with any kind of exception, and the threads must end all the same.
            except BaseException as error:
                failure = error
            for _, reply in asked:
                if not reply.done():
                    reply.set_exception(CancelledError())
    if failure:
        raise failure
    return [run.result() for run in runs]
