from harness.applicants import applicants
from ifac.policy.thresholds import Reason
from ifac.workflows.evaluation.examples import examples


def worked(model, count):
    rows = model.checks.run(model.schema.encode_frame(applicants(count, seed=1))[0])
    return rows, examples(model.checks, rows, model.spec.policy, model.policy)


def test_each_example_gets_its_reason_and_has_nobodys_score(model):
    rows, found = worked(model, 3000)
    assert {reason.action for reason in found} == {"keep", "flip", "abstain"}
    for reason, example in found.items():
        assert example.answer.reason == reason.name
        assert example.group != model.schema.groups[model.schema.reference_group]
        assert abs(rows.probability - example.answer.base.probability).min() > 1e-9


def test_a_few_rows_make_no_example(model):
    rows, found = worked(model, 40)
    assert Reason.unfair_uncertain in model.policy.apply(rows).reason
    assert Reason.unfair_uncertain not in found
    assert min(example.rows for example in found.values()) >= 5
