"""A comparison's findings in plain sentences."""

from dataclasses import replace

from ifac.workflows.compare.changes import Changes

MOST_NAMED = 3


def conclude(changes: Changes) -> Changes:
    """The comparison with its conclusion."""
    old = changes.old[0] if len(changes.old) == 1 else f"the {len(changes.old)} versions served"
    share = changes.changed / changes.rows
    paragraphs = [
        f"{changes.new} decides {changes.changed:,} of {changes.rows:,} people ({share:.1%}) "
        f"differently from {old}.{_moves(changes)}"
    ]
    if changes.changed:
        before, after = changes.reviewed.values()
        paragraphs += [
            f"The review load goes from {before:,} cases ({before / changes.rows:.1%}) to "
            f"{after:,} ({after / changes.rows:.1%}).",
            _ratios(changes),
        ]
    if changes.rules_gained or changes.rules_lost:
        paragraphs.append(
            f"Rules gained: {len(changes.rules_gained)}. Lost: {len(changes.rules_lost)}."
        )
    if changes.probable:
        columns = " and ".join(changes.probable)
        paragraphs.append(
            f"The figures by {columns} are estimated from probabilities, as in an audit."
        )
    if changes.skipped:
        paragraphs.append(
            f"{changes.skipped:,} more rows could not be compared. One: {changes.cause}."
        )
    return replace(changes, conclusion=paragraphs)


def _moves(changes: Changes) -> str:
    moves = sorted(changes.moves.items(), key=lambda each: -each[1])
    named = [f"{count:,} from {move.replace('_', ' ')}" for move, count in moves if count]
    return f" They move: {', '.join(named)}." if named else ""


def _ratios(changes: Changes) -> str:
    clear = [
        (
            ratio.change.value,
            f"{column}={value} from {ratio.old:.2f} to {ratio.new:.2f}",
            ratio.change,
        )
        for column, values in changes.columns.items()
        for value, group in values.items()
        if (ratio := group.impact_ratio).change.value
        and (ratio.change.lower or 0) * (ratio.change.upper or 0) > 0
    ]
    if not clear:
        return "No sensitive value's impact ratio changes by more than chance."
    named = [
        f"{words} (by {change.lower:+.3f} to {change.upper:+.3f})"
        for _, words, change in sorted(clear, key=lambda each: -abs(each[0] or 0))
    ]
    more = f"; and {len(named) - MOST_NAMED} more" if named[MOST_NAMED:] else ""
    return (
        "If reviewers follow the recommendation, the impact ratio goes for "
        f"{'; '.join(named[:MOST_NAMED])}{more}."
    )
