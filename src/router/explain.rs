//! Says how a flow is filed, for `EXPLAIN LIVE`, `INFO FOR LIVE` and the log. It names fields and tables,
//! never a constant: those may come from hidden rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::flow::{Flow, Kind, Work};
use super::index::{Filing, Links};
use super::query::Query;
use super::reruns::reruns;
use super::{Moment, Router};
use crate::catalog::Table;
use crate::clock;
use crate::error::Result;
use crate::execute::{Request, Selection};
use crate::object;
use crate::query::syntax::{Expr, Live};
use crate::query::{Cover, Inputs, Kind as Type, Term};
use crate::store::Versionstamp;
use crate::value::Value;
use crate::value::text::Joined;

/// The shapes that it is filed under, or `None` if it is on the scan list.
pub(super) fn filed_under(flow: &Flow) -> Option<Value> {
    let mut shapes = BTreeSet::new();
    for filing in flow.interests.main() {
        for terms in filing.cover.alternatives().iter().take(64) {
            let through = if filing.links == Links::None || terms.iter().all(|term| term.path.len() == 1) {
                ""
            } else {
                " (through links)"
            };
            shapes.insert(format!("{}{through}", Joined(Some(terms).filter(|terms| !terms.is_empty())?, " AND ")));
        }
    }
    Some(shapes.into_iter().map(Value::from).collect())
}

pub(super) fn kind_name(query: &Query) -> &'static str {
    match *query.live {
        Live::Plain(_) => "plain",
        Live::Sync(_) => "sync",
        Live::Changes(_) => "changes",
    }
}

/// Its WHERE and its table's rule, unless they pass every row.
pub(super) fn narrowing(flow: &Flow) -> Option<&Selection> {
    let narrows = |selection: &&Selection| !(passes_all(&selection.filter) && passes_all(&selection.rule));
    match &flow.kind {
        Kind::Plain(plain) => Some(plain.selection()).filter(narrows),
        Kind::Sync(kept) => Some(kept.selection()).filter(narrows),
        Kind::Feed(feed) => feed.selections().find(narrows),
    }
}

fn passes_all(condition: &Expr) -> bool {
    *condition == Expr::TRUE || matches!(condition, Expr::Or(branches) if branches.iter().any(passes_all))
}

pub(super) fn why_scanned(flow: &Flow) -> &'static str {
    let Some(Selection { rule, filter, .. }) = narrowing(flow) else {
        return "Nothing narrows it: every change of the table concerns it";
    };
    let reads_clock = [&**rule, filter].into_iter().any(|condition| Inputs::of(condition, &|_| None).clock);
    if !Cover::of(rule, &|_| true).and(Cover::of(filter, &|_| true)).is_everything() {
        "Its tests are of computed fields, or would pass for a hidden or missing value"
    } else if reads_clock && !matches!(flow.kind, Kind::Sync(_)) {
        "Nothing compares a field with a constant: time::now() counts as one only under SYNC. Use SYNC, or pass the time as a param"
    } else {
        "Neither WHERE nor the table's rule compares a field with a constant by =, IN, CONTAINS, a range or string::starts_with. Under OR, every branch must"
    }
}

/// Under SYNC the index follows only declared links, and takes a row with any other link as a match.
fn undeclared_link(table: &Table, filings: &[Filing]) -> Option<String> {
    let may_be_link = |term: &Term| {
        term.path.len() > 1 && !matches!(table.kind_at(&term.path[..1]), Some(Type::Object | Type::Shape(_)))
    };
    let unfollowed = filings.iter().filter(|filing| filing.links == Links::None);
    let mut alternatives = unfollowed.flat_map(|filing| filing.cover.alternatives());
    let field = &alternatives.find_map(|terms| terms.first().filter(|_| terms.iter().all(may_be_link)))?.path[0];
    Some(format!(
        "Every change of a row whose {field} holds a link is tested, unless {field} is declared TYPE record<table>"
    ))
}

impl Router {
    pub fn explain(&self, request: &Request, at: Versionstamp) -> Result<Value> {
        let (now, budget) = (Moment { view: self.store.view_at(at)?, time: clock::now() }, self.settings.budget());
        let (query, catalog) = (self.query(request, &now.view)?, now.view.definitions());
        let flow = Flow::unseated(query.clone(), request.id, Arc::default(), &now, self, &budget)?;
        let (reach, place) = (query.reach(catalog), &query.caller.place);
        let spaces: BTreeSet<_> = flow
            .interests
            .watches()
            .map(|watch| watch.space)
            .chain(flow.interests.main().iter().map(|filing| filing.space))
            .collect();
        let tables = catalog
            .tables(place)
            .filter(|table| spaces.contains(&table.space) || reach.inputs.tables.contains(table.name()));
        let shapes = filed_under(&flow);
        let mut plan = object! {
            "kind" => kind_name(&query),
            "indexed" => shapes.is_some(),
            "depends_on" => tables.map(|table| Value::from(table.name().clone())).collect::<Value>(),
            "follows_links" => reach.inputs.records,
            "clock" => reach.inputs.clock,
            "shared" => reach.basis == Default::default(),
        };
        match shapes {
            Some(shapes) => plan.insert("index", shapes),
            None => plan.insert("reason", why_scanned(&flow)),
        }
        if let Kind::Sync(kept) = &flow.kind {
            let shape = kept.describe(Work { router: self, query: &query, budget: &budget }, &now).unwrap_or_default();
            shape.into_vec().into_iter().for_each(|(name, value)| plan.insert(name, value));
            if let Some(why) = reruns(&query, kept.selection(), flow.interests.main(), catalog) {
                plan.insert("reruns", why);
            }
            if let Some(hint) = undeclared_link(&kept.selection().table, flow.interests.main()) {
                plan.insert("hint", hint);
            }
            plan.insert("incremental", plan.get("reruns").is_none());
        }
        Ok(plan.into())
    }
}
