"""What `ifac compare` prints: the conclusion, and then the figures behind it."""

from ifac.cli.terminal import change, interval, print_paragraphs, print_table
from ifac.rules.rule import phrase
from ifac.workflows.compare.changes import MOVES, Changes


def print_changes(changes: Changes) -> None:
    """Prints it all."""
    print_paragraphs(changes.conclusion)
    alone = {
        f"{column}={value}": group
        for column, values in changes.columns.items()
        for value, group in values.items()
    }
    groups = alone | changes.groups
    if changes.changed:
        print("Who moves:")
        moves = [move for move in MOVES if changes.moves[move]]
        print_table(
            ["Group", "Rows", *(move.replace("_to_", " → ").capitalize() for move in moves)],
            (
                [name, *(f"{n:,}" for n in (g.rows, *map(g.moves.get, moves)))]
                for name, g in groups.items()
            ),
        )
        print("\nOld → new, if reviewers follow the recommendation, with a paired 95% interval:")
        rows = (
            [
                name,
                *(change(each.old, each.new) for each in (g.reviewed, g.pdr, g.impact_ratio)),
                interval(g.impact_ratio.change, 3),
            ]
            for name, g in groups.items()
        )
        print_table(["Group", "Reviewed", "Approved", "Impact ratio", "Its change"], rows)
    for title, rules in (("gained", changes.rules_gained), ("lost", changes.rules_lost)):
        if rules:
            print(f"\nRules {title}:")
        for rule in rules:
            odds = "" if rule.odds_ratio is None else f" ({rule.odds_ratio:.2g} times the odds)"
            print(f"  {rule.id}  {phrase(rule.group | rule.conditions)}{odds}")
