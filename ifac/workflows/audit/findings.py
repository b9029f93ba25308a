"""Runs an audit over chunks of people, wherever they come from."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ifac.core.errors import IfacError
from ifac.core.rates import LEAST_ROWS, Estimate
from ifac.core.spec import Spec
from ifac.core.values import Label
from ifac.workflows.audit.features import features_behind
from ifac.workflows.audit.impact import audit_groups, figures_to_sum
from ifac.workflows.audit.people import People, Sample
from ifac.workflows.audit.results import Audit, GapParts, GroupAudit, Proxy
from ifac.workflows.audit.treatment import Regressions, Subgroups, features_to_control
from ifac.workflows.group_sums import Groups, GroupSums
from ifac.workflows.membership import Grouper
from ifac.workflows.progress import StepProgress, no_progress


def audit_people(
    chunks: Iterable[People],
    grouper: Grouper,
    specs: Mapping[str, Spec],
    labels: tuple[Label, Label],
    subject: str,
    progress: StepProgress = no_progress,
) -> Audit:
    """Rates come from all the people, and regressions from a sample. It has no conclusion yet.

    `specs` has the spec of each `People.version`. The main one is that with the most people.
    """
    features = {version: features_to_control(spec, grouper) for version, spec in specs.items()}
    samples = {version: Sample(len(names), len(specs)) for version, names in features.items()}
    sums = GroupSums(grouper)
    for people in chunks:
        membership = grouper(people.frame, people.keys)
        sums.add(membership, figures_to_sum(people.received))
        own = people.frame[features[people.version]]
        samples[people.version].add(own, membership, people.received)
    if not grouper.people:
        raise IfacError("there are no decisions to audit")
    grouper.refuse_no_match()
    divisions = sums.finish()
    alone = divisions[: len(grouper.spec.sensitive)]
    main, *others = sorted(
        (v for v in samples if samples[v].offered), key=lambda v: -samples[v].offered
    )
    found = [audit_groups(groups, logged=bool(main)) for groups in divisions]

    progress("Comparing alike people")
    subgroups, gaps, proxies = None, list[GapParts](), list[Proxy]()
    # The matrices are narrow, so BLAS's own threads would only spin beside ours.
    with threadpool_limits(1, "blas"):
        if sample := Regressions.of(samples[main], grouper, specs[main], labels):
            subgroups = sample.subgroups()
            pairs = zip(found, divisions, strict=True)
            found = [_with_treatment(each, groups, sample, subgroups) for each, groups in pairs]
            gaps, proxies = features_behind(sample, alone)
        other_versions = {
            version: _odds_ratios(
                Regressions.of(samples[version], grouper, specs[version], labels), alone
            )
            for version in others
        }

    reference = {groups.columns[0]: _reference_name(groups, grouper) for groups in alone}
    return Audit(
        conclusion=[],
        subject=subject,
        rows=grouper.people,
        favourable=labels[1],
        reference=reference,
        reference_group=",".join(f"{name}={value}" for name, value in reference.items()),
        columns=dict(zip(grouper.spec.sensitive, found, strict=False)),
        groups=found[-1] if len(found) > 1 else {},
        undisclosed={
            groups.columns[0]: grouper.people - round(groups.weighted["rows"].sum())
            for groups in alone
        },
        probable=list(grouper.probable),
        has_scores=not np.isnan(samples[main].finish()[2].log_odds).all(),
        version=main or None,
        other_versions=other_versions,
        grounded=[name for name in features[main] if specs[main].features[name].grounded],
        sample_rows=len(sample.rows) if sample else 0,
        explained=subgroups.explained if subgroups else None,
        subgroups=subgroups.rules if subgroups else [],
        gaps=gaps,
        proxies=proxies,
        notes=_notes(grouper),
    )


def _with_treatment(
    found: dict[str, GroupAudit], groups: Groups, sample: Regressions, subgroups: Subgroups | None
) -> dict[str, GroupAudit]:
    completed = {}
    for at, (name, ratio) in enumerate(zip(found, sample.odds_ratios(groups), strict=True)):
        members, apart = sample.chances(groups, at) > 0, None
        if subgroups and groups.exact and members.sum() >= LEAST_ROWS:
            apart = (
                0.0 if at == groups.reference else float(1 - subgroups.comparable[members].mean())
            )
        completed[name] = replace(found[name], odds_ratio=ratio, not_comparable=apart)
    return completed


def _odds_ratios(sample: Regressions | None, alone: list[Groups]) -> dict[str, Estimate]:
    """Those that are defined, by names such as `race=Black`."""
    return {
        f"{groups.columns[0]}={groups.names[at]}": ratio
        for groups in alone
        for at, ratio in enumerate(sample.odds_ratios(groups) if sample else [])
        if at != groups.reference and ratio.value is not None
    }


def _reference_name(groups: Groups, grouper: Grouper) -> str:
    if groups.reference is None:
        return str(grouper.spec.reference[groups.columns[0]])
    return groups.names[groups.reference]


def _notes(grouper: Grouper) -> list[str]:
    if not (file := grouper.demographics):
        return []
    return [f"{file.name} has an entry for {grouper.matched:,} of the {grouper.people:,} people."]
