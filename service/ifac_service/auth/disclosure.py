"""What a caller is shown of logged decisions. Every route and page gets them from here.

A reviewer's look is put on record first. A `blind` one gets nothing that names a sensitive value,
or follows from it alone: no group, rule, neighbour, threshold or metadata.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from ifac.model.explanation import Explanation
from ifac.model.reasons import Reasons, lowered_most_by
from ifac_service.domain.errors import NotAllowed
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import Case, DecisionRecord, History, QueueFilter
from ifac_service.store import events, history
from ifac_service.store.store import Store

Channel = Literal["console", "search", "API"]
HIDDEN = "hidden"
_DONE = {"keep": "Kept.", "flip": "Flipped.", "abstain": "Sent to review."}


def open_decision(store: Store, record: DecisionRecord, caller: Caller, by: Channel) -> History:
    """One decision, for a reviewer with its neighbours."""
    _record(store, [record], caller, by)
    if caller.blind:
        return _blinded(store, history.histories(store, [record], for_reviewer=True)[0])
    return history.history_of(store, record, caller)


def open_decisions(
    store: Store, records: Sequence[DecisionRecord], caller: Caller, by: Channel
) -> list[History]:
    """Several, without neighbours."""
    _record(store, records, caller, by)
    found = history.histories(store, records, caller.reviews)
    return [_blinded(store, each) for each in found] if caller.blind else found


def open_reasons(store: Store, record: DecisionRecord, caller: Caller, by: Channel) -> Reasons:
    """The reasons for a refusal."""
    _record(store, [record], caller, by)
    found = history.reasons_of(store, record)
    if not caller.blind or not found.reasons:
        return found
    shown = [each for each in found.reasons if not each.sensitive]
    return Reasons(shown, f"{lowered_most_by(shown)} Sensitive columns are left out.")


def shown_case(case: Case, caller: Caller) -> Case:
    """A case as the queue lists it."""
    return replace(case, group=HIDDEN, rule=None) if caller.blind else case


def check_filter(chosen: QueueFilter, caller: Caller) -> None:
    """Refuses a filter whose results would give away what is hidden."""
    if chosen.group or chosen.rule:
        refuse_blind(caller)


def refuse_blind(caller: Caller) -> None:
    """Guards what is about groups."""
    if caller.blind:
        raise NotAllowed("Sensitive columns are hidden from reviewers, so this is for admins.")


def _record(store: Store, records: Sequence[DecisionRecord], caller: Caller, by: Channel) -> None:
    if caller.reviews:
        events.record_opening(store, caller.name, by, [record.timestamp for record in records])


def _blinded(store: Store, case: History) -> History:
    sensitive = {column.name for column in store.model(case.model).schema.sensitive}
    features = {k: v for k, v in (case.features or {}).items() if k not in sensitive}
    summary = _DONE[case.action]
    if case.base:
        summary += f" The model predicts {case.base.prediction}."
    if case.recommendation is not None:
        summary += f" IFAC recommends {case.recommendation}."
    summary += " Sensitive columns, and the evidence that rests on them, are hidden."
    explanation = Explanation(summary, None, (), None)
    return replace(case, group=HIDDEN, features=features, metadata=None, explanation=explanation)
