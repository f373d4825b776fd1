import json

import fewatoms as fa


def test_tune_prints_scores_and_saves_a_model(run):
    output = run("tune", "noisy.png").output
    assert "unrolled" in output
    assert "ksvd" in output
    run("denoise", "noisy.png", "--model", "noisy.tuned.npz")
    assert "--force" in run("tune", "noisy.png", status=1).output


def test_the_saved_model_is_the_best_row(run):
    result = run("tune", "noisy.png", "--method", "ksvd", "--json", "-o", "m.npz")
    rows, saved = json.loads(result.stdout)["scores"], fa.load("m.npz")
    best = min(rows, key=lambda row: row["error"])
    assert (saved.strength, saved.method.patch_size) == (best["strength"], best["patch_size"])
