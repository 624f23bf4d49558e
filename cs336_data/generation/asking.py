"""Ask for many documents at a time, until they are done, the tokens are spent or the server fails."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cs336_data.core.errors import DataError
from cs336_data.formats.generated import GENERATED_BY
from cs336_data.generation.chat import BadPrompt, Chat, NoAnswer, Reply
from cs336_data.generation.documents import Document
from cs336_data.generation.journal import Generated, Journal, Row
from cs336_data.generation.replies import CUT, REFUSAL, Unusable, rating_in, text_in
from cs336_data.generation.template import Template

# This many in a row, with no reply among them, are the server's fault and not the prompts'.
MOST_BAD_PROMPTS, MOST_UNANSWERED = 50, 3
BAD_PROMPT = "bad_prompt"
TOKEN_FIELDS = ("prompt_tokens", "completion_tokens")
UNFINISHED = {"length": CUT, "model_length": CUT, "abort": CUT, "error": CUT, "content_filter": REFUSAL}


@dataclass
class Asking:
    chat: Chat
    journal: Journal
    template: Template
    name: str
    model: str
    seed: int
    concurrency: int
    budget: float
    progress: Callable[[Generated], None]

    _running: dict[asyncio.Task[None], int] = field(default_factory=dict)
    """Each task with the most tokens that it can take."""
    _reserved: int = 0
    _ended: asyncio.Queue[asyncio.Task[None]] = field(default_factory=asyncio.Queue)
    _bad_prompts: deque[tuple[float, int, str]] = field(default_factory=deque)
    """When each came back, its number and the cause. It is recorded once the server has taken a later request."""
    _bad_in_a_row: int = 0
    _unanswered: int = 0
    _unanswered_in_a_row: int = 0
    _last_failure: DataError | None = None

    async def run(self, documents: Iterable[Document]) -> None:
        async with self.chat:
            try:
                await self._start_all(documents)
                while self._running:
                    await self._wait_for_one()
            except DataError:
                self.chat.retries = False
                await asyncio.gather(*self._running, return_exceptions=True)  # Their replies are already paid for.
                raise
            finally:
                for task in self._running:
                    task.cancel()
                await asyncio.gather(*self._running, return_exceptions=True)
        if self._last_failure and (self._is_failing() or self.journal.is_empty):
            raise DataError(str(self._last_failure))
        self._record_bad_prompts()
        if self._unanswered:
            raise DataError(
                f"{self._last_failure}. The same command asks again for the {self._unanswered:,} unanswered"
            )

    async def _start_all(self, documents: Iterable[Document]) -> None:
        for document in documents:
            if self.journal.is_finished(document.number):
                continue
            while self._running and (not self._ended.empty() or not self._has_room()):
                await self._wait_for_one()
            if not self._has_room():
                return
            task = asyncio.create_task(self._make(document))
            task.add_done_callback(self._ended.put_nowait)
            self._running[task] = len(document.pieces) * self.template.max_tokens
            self._reserved += self._running[task]

    def _has_room(self) -> bool:
        within_budget = self.journal.totals.completion_tokens + self._reserved < self.budget
        return len(self._running) < self.concurrency and within_budget and not self._is_failing()

    def _is_failing(self) -> bool:
        return self._bad_in_a_row >= MOST_BAD_PROMPTS or self._unanswered_in_a_row >= MOST_UNANSWERED

    async def _wait_for_one(self) -> None:
        task = await self._ended.get()
        self._reserved -= self._running.pop(task)
        task.result()
        self.progress(self.journal.totals)

    async def _make(self, document: Document) -> None:
        """Pieces are asked for in turn, so that none is paid for after one has failed."""
        number, words = document.number, self.template.draw(self.seed, document.number)
        for place in range(len(self.journal.pieces(number)), len(document.pieces)):
            if not (reply := await self._ask(number, self.template.body(self.model, words, document.pieces[place]))):
                return
            tokens = {name: getattr(reply, name) for name in TOKEN_FIELDS}
            try:
                row = self._row_of(reply, document, place)
            except Unusable as reason:
                self.journal.log(number, {"rejected": str(reason), **tokens})
                return
            if place + 1 < len(document.pieces):
                self.journal.log(number, {"text": row["text"], **tokens})
            else:
                row["text"] = "\n\n".join([*self.journal.pieces(number), row["text"]])
                origin = {"template": self.name, **({"words": words} if words else {}), **document.origin()}
                self.journal.write(number, row | origin, tokens)

    async def _ask(self, number: int, body: bytes) -> Reply | None:
        if not self.chat.retries:
            return None
        sent = time.monotonic()
        try:
            reply = await self.chat.ask(body)
        except BadPrompt as error:
            self._bad_prompts.append((time.monotonic(), number, str(error)))
            self._bad_in_a_row += 1
            self._last_failure = self._last_failure if self._unanswered else error
            return None
        except NoAnswer as error:
            self._unanswered += 1
            self._unanswered_in_a_row += 1
            self._last_failure = error
            return None
        self._bad_in_a_row = self._unanswered_in_a_row = 0
        self._record_bad_prompts(before=sent)
        return reply

    def _record_bad_prompts(self, before: float = math.inf) -> None:
        while self._bad_prompts and self._bad_prompts[0][0] < before:
            _, number, cause = self._bad_prompts.popleft()
            self.journal.log(number, {"rejected": BAD_PROMPT, "cause": cause, **dict.fromkeys(TOKEN_FIELDS, 0)})

    def _row_of(self, reply: Reply, document: Document, place: int) -> Row:
        if reply.finish_reason in UNFINISHED:
            raise Unusable(UNFINISHED[reply.finish_reason])
        if self.template.reply == "text":
            return {"text": text_in(reply.text, document.pieces[place]), GENERATED_BY: self.model}
        rating = rating_in(reply.text)
        label = "high" if rating >= self.template.high_from else "low"
        return {**document.as_read(), "rating": rating, "label": label, "rated_by_model": self.model}
