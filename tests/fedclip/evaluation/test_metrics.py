import numpy as np
import pytest

from fedclip.evaluation.metrics import class_metrics, edit_score, hits, ranks, spans_of


def spans(text):
    return spans_of(np.array([-1 if letter == "." else ord(letter) for letter in text]))


def test_class_metrics_do_not_reward_the_majority():
    metrics = class_metrics([0, 0, 0, 1], [0, 0, 0, 0], ["idle", "wave", "absent"])
    assert (metrics["mean_class"], metrics["majority_baseline"]) == (0.5, 0.75)
    assert metrics["macro_f1"] == pytest.approx(3 / 7)
    assert metrics["per_class"]["idle"] == {"precision": 0.75, "recall": 1, "f1": 6 / 7, "clips": 3}
    assert metrics["confusion"]["wave"] == {"idle": 1}


def test_ranks_break_ties_as_argmax_does():
    assert ranks(np.array([[0.2, 0.5, 0.3], [0.5, 0.5, 0.0]]), np.array([0, 1])).tolist() == [2, 1]


@pytest.mark.parametrize(
    ("truth", "predicted", "score"),
    [
        ("aabbcc", "abbbbc", 1),
        ("abc", "ac.", 2 / 3),
        ("a.a", "aaa", 0.5),
        ("abcd", "xabc", 0.5),
        ("..", "a.", 0),
        ("ab", "..", 0),
    ],
)
def test_edit_score(truth, predicted, score):
    assert edit_score(spans(truth), spans(predicted)) == pytest.approx(score)


def test_a_true_segment_is_hit_once_and_by_overlap():
    truth, predicted = spans("aaaaaaaaaabbbb"), spans("aaa.aa.....bbb")
    assert [hits(truth, predicted, overlap) for overlap in (0.1, 0.25, 0.5, 0.8)] == [2, 2, 1, 0]
