"""What stands in the way of comparing two measurements, or casts doubt on the comparison."""

from collections.abc import Collection, Iterator

from spanbench_core import losses
from spanbench_core.notes import Note
from .measurements import ReplyDifference, Sampled
from .result import RouteCase

_NOT_FOUND = (404, 405, 410)
_OTHER_SPEED = 1.3


class Sides:
    def __init__(
        self, now: Sampled, base: Sampled | None, baseline_id: str | None, allowed: Collection[str] = ()
    ) -> None:
        self.now, self.base, self._baseline_id, self.allowed = now, base, baseline_id, allowed
        is_route, base_error = now.service is not None, base and base.error_type
        self.always_fails = is_route and now.error_type in ("status", "expect", "connection")
        self.stands_alone = is_route and (baseline_id is None or base_error in ("status", "expect", "unsent"))
        self.ran_together = bool(base and base.trace_id == now.trace_id)
        # They are those from the base of its own check, which need not be this one.
        self.differences = now.reply_differences if self.ran_together and not now.error_type else None
        is_stored = base is None or base.purpose != "against"
        self._other = Note("the_baseline" if is_stored else "the_base" if is_route else "the_other_url")
        self.other_reply = self._other_reply(base) if base and not (now.error_type or base_error) else None

    @property
    def failing_differences(self) -> list[ReplyDifference]:
        rule, found = self.now.reply_rule, [] if self.stands_alone else self.differences or []
        return [d for d in found if rule == "same" or (rule == "kept" and d.kind in losses.IN_A_REPLY)]

    @property
    def loss(self) -> str | None:
        """The key that would accept a route that has gone, or that gives another reply."""
        now, fails = self.now, self.always_fails or self.now.error_type == "unsent"
        is_other = fails or self._is_unvouched()
        is_missing = now.is_gone or (self.always_fails and now.status in _NOT_FOUND)
        if now.only_base_has != "request" and (is_missing or (is_other and now.only_base_has == "route")):
            return losses.route(now.route or "")
        is_refused = now.only_base_has and (is_missing or fails)
        return losses.OTHER_REPLY if now.service and (is_refused or self._is_unvouched()) else None

    def obstacle(self) -> Note | str | None:
        now, base, other = self.now, self.base, self._other
        if now.is_gone:
            return Note("gone", other=other)
        if base is None and self._baseline_id:
            return Note("lost_baseline")
        if base is None and not self.stands_alone:
            return Note(
                "no_baseline_yet" if now.method in (None, "GET") else "no_baseline_for", method=now.method
            )
        if base and base.error_type and not self.stands_alone:
            return Note("other_failed", other=other, problem=base.problem or base.error_type)
        if self.always_fails and self.stands_alone:
            return Note("both_fail", problem=now.problem, other=other) if base else now.problem
        if now.error_type:
            return None if now.error_type == "timeout" or self.always_fails else now.problem or now.error_type
        if (
            base is None
            or self.stands_alone
            or now.is_server
            or None not in (now.assets_bytes, base.assets_bytes)
        ):
            return None
        if base.ttfb_ms == 0:  # As curl prints it when nothing answered.
            return Note("nothing_answered")
        # Where the comparison of replies can name what vanished, that says more.
        is_named = (
            any(d.kind in ("gone", "error") for d in self.failing_differences) and now.status == base.status
        )
        if self._is_unvouched() and not is_named:
            is_renewable = now.service is None and now.status == base.status and base.purpose == "baseline"
            return Note("renew", reply=self.other_reply) if is_renewable else self.other_reply
        figures = [
            side.figures.get(name) for side in (now, base) for name in ("ttfb_ms", "total_ms", "size_bytes")
        ]
        unlike = {
            "other_method": _differ(now.method, base.method),
            "other_compression": _differ(now.compressed, base.compressed),
            "no_bundle": now.bundle_bytes is not None and base.bundle_bytes is None,
            "only_bundle": now.rules.get("chance") and now.bundle_bytes is None and base.bundle_bytes,
            "older_bundle": now.skipped_scripts and base.content_type is None,
            "lacks_figure": None in figures,
        }
        return next((Note(code, now=now, base=base) for code, applies in unlike.items() if applies), None)

    def _is_unvouched(self) -> bool:
        """What a route's settings expect vouches for a reply that has changed, and so does an acceptance."""
        now = self.now
        has_its_status = now.expected_status and self.base and _differ(now.status, self.base.status)
        return bool(self.other_reply) and not (
            now.has_expect or has_its_status or losses.OTHER_REPLY in self.allowed
        )

    def _other_reply(self, base: Sampled) -> Note | None:
        now, other, size, base_size = self.now, self._other, self.now.size_bytes, base.size_bytes
        if _differ(now.status, base.status):
            return Note("other_status", now=now, base=base, other=other)
        if size is None or base_size is None:
            return None
        # The curl script kept no status, and a redirect to a login page must not pass for a smaller page.
        if (
            base.status is None
            and (now.status or 0) >= 300
            and base_size > size * (now.rules.get("size_ratio") or 1)
        ):
            return Note("redirect_now", now=now)
        if (least_pct := now.rules.get("least_size_pct")) is None:
            return None
        ends = [side.final_path or side.own_path for side in (now, base)]
        knows_end = (now.final_path or base.final_path) and (base.source_file is None or base.content_type)
        if knows_end and _differ(*ends):
            return Note("other_end", end=ends[0], base_end=ends[1], other=other)
        if _differ(now.content_type, base.content_type):
            return Note("other_type", now=now, base=base, other=other)
        if size * 100 < base_size * least_pct and (base.content_encoding or not now.content_encoding):
            return Note("vanished_body", now=now, base=base)
        return None

    def caveats(self, case: RouteCase) -> Iterator[Note | str]:
        now, base, other, is_judged = self.now, self.base, self._other, case.verdict != "ERROR"
        compared = base if is_judged and not self.stands_alone and not now.error_type else None
        if compared and compared.trace_id != now.trace_id:
            remedy = Note("sample_together" if now.service else "sample_pages_together")
            speeds = now.machine_speed or 0, compared.machine_speed or 0
            if _differ(now.machine, compared.machine):
                yield Note("other_machine", base=compared, remedy=remedy)
            elif min(speeds) and max(speeds) > _OTHER_SPEED * min(speeds):
                yield Note("slower_machine" if speeds[0] < speeds[1] else "faster_machine", remedy=remedy)
        yield from now.caveats
        theirs = [text for text in base.caveats if text not in now.caveats] if base else []
        yield from (Note("for_other", other=other, text=text) for text in theirs)
        if is_judged and self.stands_alone:
            code = "new" if base is None else "new_route" if base.status in _NOT_FOUND else "fails_on_other"
            yield Note(code, other=other, base=base)
        if compared and self.other_reply:
            yield Note("reply_changed", reply=self.other_reply)
        others = [d.place for d in self.differences or () if d not in self.failing_differences]
        if compared and others:
            yield Note("reply_noted", places=others)
        if compared and not case.reasons:
            yield from (
                note
                for change in case.metrics
                for note in change.notes
                if note.code.endswith(("by_chance", "unconfirmed"))
            )
        if (
            is_judged
            and now.error_count
            and not any(c.metric == "errors" for c in case.reasons + case.accepted)
        ):
            code = "some_failed_too" if compared and compared.reply_count else "some_failed"
            yield Note(code, failed=Note("replies_failed", side=now), base=base, other=other)
        if compared:
            doubts = {
                "other_concurrency": now.concurrency != compared.concurrency,
                "one_side_traced": (now.db_queries is None) != (compared.db_queries is None),
                "empty_body": now.size_bytes == 0 and compared.size_bytes and not self.other_reply,
            }
            yield from (Note(code) for code, applies in doubts.items() if applies)
        is_same_page = base and base.purpose == "baseline" and now.url_key == base.url_key
        if base and is_same_page and _differ(now.url_fingerprint, base.url_fingerprint):
            yield Note("other_fingerprint")


def _differ(first: object, second: object) -> bool:
    """What one side does not know is no difference."""
    return first is not None and second is not None and first != second
