//! The model's checker accepts a true history and rejects each doctored one.

use serde_json::{Value, json};

use crate::support::replica::{Held, Replica, Verdict};

fn judge(frames: &[Value]) -> Verdict {
    let selected = [
        json!([{ "n": 1 }, { "n": 2 }]),
        json!([{ "n": 0 }, { "n": 1 }]),
        json!([{ "n": 0 }]),
    ];
    let mut replica = Replica::default();
    replica.results.insert("q".into(), Held::new("n FROM t ORDER BY n"));
    for frame in frames {
        if replica.take(frame)? {
            replica.results["q"].check(&selected[replica.checkpoint as usize])?;
        }
    }
    Ok(())
}

#[test]
fn doctored_histories_are_rejected() {
    let rows = |change: Value| json!({ "id": "q", "action": "ROWS", "changes": [change] });
    let placed =
        |op, id, n: u8, index: u8| rows(json!({ "op": op, "record": id, "result": { "n": n }, "index": index }));
    let checkpoint = |at: u8| json!({ "action": "CHECKPOINT", "versionstamp": at, "cursor": "c" });
    let history = vec![
        placed("enter", "t:a", 1, 0),
        placed("enter", "t:b", 2, 1),
        json!({ "id": "q", "action": "READY", "handle": "h" }),
        checkpoint(0),
        placed("update", "t:b", 0, 0),
        checkpoint(1),
        rows(json!({ "op": "leave", "record": "t:a" })),
        checkpoint(2),
    ];
    assert_eq!(judge(&history), Ok(()));
    let doctorings = [
        ("Exact", 6..7, vec![]),
        ("Exact", 4..5, vec![placed("update", "t:b", 0, 1)]),
        ("Exact", 4..5, vec![placed("update", "t:b", 9, 0)]),
        ("Exact", 4..4, vec![checkpoint(1)]),
        ("Complete", 1..1, vec![history[0].clone()]),
        ("Complete", 7..7, vec![history[6].clone()]),
        ("Complete", 1..2, vec![placed("enter", "t:b", 2, 2)]),
        ("Complete", 1..2, vec![placed("update", "t:b", 2, 1)]),
        ("Ordered", 6..6, vec![checkpoint(0)]),
        (
            "Resumable",
            4..4,
            vec![json!({ "id": "q", "action": "RESET", "reason": "TRUNCATED" })],
        ),
        (
            "Ready",
            0..0,
            vec![json!({ "id": "other", "action": "ROWS", "changes": [] })],
        ),
    ];
    for (guarantee, place, frames) in doctorings {
        let mut doctored = history.clone();
        doctored.splice(place.clone(), frames);
        let verdict = judge(&doctored);
        assert!(
            verdict.as_ref().is_err_and(|fault| fault.starts_with(guarantee)),
            "{place:?}: {verdict:?}"
        );
    }
}
