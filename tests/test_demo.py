from types import SimpleNamespace

from eyebundles import demo


def test_the_demo_keeps_changed_inputs_and_leaves_its_own_alone(tmp_path, monkeypatch, phantom):
    result = SimpleNamespace(status="failed", message="not run", overlay=None)
    for bundle in ("glaucoma", "drusen"):
        monkeypatch.setattr(demo, bundle, lambda *_: [result])
    monkeypatch.setattr(demo, "make_phantom", lambda: phantom)

    def inputs_after_a_run():
        demo.run_demo(tmp_path)
        return {path: path.read_bytes() for path in (tmp_path / "inputs").iterdir()}

    ours = inputs_after_a_run()
    assert inputs_after_a_run() == ours
    for path in ours:
        path.write_bytes(b"changed")
    after = inputs_after_a_run()
    assert {path: after.pop(path) for path in ours} == ours
    assert list(after.values()) == [b"changed"] * 2
