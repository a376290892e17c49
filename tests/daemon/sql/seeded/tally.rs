//! Judges our answer by PostgreSQL's, and counts how the comparisons came out.

use std::collections::BTreeMap;

use serde_json::Value;

use super::query::Query;
use crate::sql::viewer::Answer;

const NOT_SUPPORTED: &str = "0A000";
const DENIED: &str = "42501";

#[derive(Debug, Default)]
pub struct Tally {
    /// Live and one-off answers that were the same as PostgreSQL's.
    pub comparisons: u64,
    /// Those of them that had rows.
    pub with_rows: u64,
    /// Those that both denied.
    pub denied: u64,
    /// Changes of rows that were delivered.
    pub changes: usize,
    pub queries: u64,
    pub resumes: u64,
    pub restarts: u64,
    pub redefinitions: u64,
    /// How many queries we refused as not supported, by the message.
    pub unsupported: BTreeMap<String, u64>,
    /// The same for PostgreSQL, which cannot plan every FULL JOIN.
    pub unplanned: u64,
    /// How many we denied, for a subquery whose grants PostgreSQL did not check since its planner dropped it.
    pub unchecked: u64,
}

pub enum Verdict {
    Same,
    /// One side does not support the query, or PostgreSQL's answer depends on its plan.
    Void,
    Different,
}

impl Tally {
    pub fn judge(&mut self, ours: &Answer, theirs: &Answer, query: &Query) -> Verdict {
        let is_ordered = query.is_ordered;
        match (ours, theirs) {
            (_, Err(theirs)) if theirs.code == NOT_SUPPORTED => {
                self.unplanned += 1;
                return Verdict::Void;
            }
            (Err(ours), _) if ours.code == NOT_SUPPORTED => {
                *self.unsupported.entry(ours.message.clone()).or_default() += 1;
                return Verdict::Void;
            }
            (Err(ours), Ok(_)) if ours.code == DENIED && query.may_go_unchecked => {
                self.unchecked += 1;
                return Verdict::Void;
            }
            (Err(ours), Err(theirs)) if ours.code == DENIED && theirs.code == DENIED => self.denied += 1,
            (Ok(ours), Ok(theirs)) if lines(ours, is_ordered) == lines(theirs, is_ordered) => {
                self.with_rows += u64::from(!ours.is_empty());
            }
            _ => return Verdict::Different,
        }
        self.comparisons += 1;
        Verdict::Same
    }

    /// A test that mostly compares nothing with nothing shows little.
    pub fn assert_thorough(&self) {
        let refused = self.unsupported.values().sum::<u64>() + self.unplanned + self.unchecked;
        assert!(refused * 50 <= self.queries, "too many queries were refused");
        assert!(self.with_rows * 3 >= self.comparisons, "too few results had rows");
    }
}

fn lines(rows: &[Value], is_ordered: bool) -> Vec<String> {
    let mut lines: Vec<String> = rows.iter().map(Value::to_string).collect();
    if !is_ordered {
        lines.sort();
    }
    lines
}

pub fn describe(answer: &Answer, is_ordered: bool) -> String {
    match answer {
        Ok(rows) => format!("{} rows {:.2000}", rows.len(), lines(rows, is_ordered).join(" ")),
        Err(refusal) => format!("{} {}", refusal.code, refusal.message),
    }
}
