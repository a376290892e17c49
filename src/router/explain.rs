//! Says how a flow is filed, for `EXPLAIN LIVE`, `INFO FOR LIVE` and the log. It names fields and tables,
//! never a constant: those may come from hidden rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::flow::{Flow, Kind, Work};
use super::index::Links;
use super::query::Query;
use super::reruns::reruns;
use super::{Moment, Router};
use crate::error::Result;
use crate::execute::{Request, Selection};
use crate::object;
use crate::query::Cover;
use crate::query::syntax::{Expr, Live};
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
    let narrows = |selection: &&Selection| selection.filter != Expr::TRUE || *selection.rule != Expr::TRUE;
    match &flow.kind {
        Kind::Plain(plain) => Some(plain.selection()).filter(narrows),
        Kind::Sync(kept) => Some(kept.selection()).filter(narrows),
        Kind::Feed(feed) => feed.selections().find(narrows),
    }
}

pub(super) fn why_scanned(flow: &Flow) -> &'static str {
    let Some(Selection { rule, filter, .. }) = narrowing(flow) else {
        return "Nothing narrows it: every change of the table concerns it";
    };
    if Cover::of(rule, &|_| true).and(Cover::of(filter, &|_| true)).is_everything() {
        "Neither WHERE nor the table's rule compares a field with a constant by =, IN, CONTAINS, a range or string::starts_with. Under OR, every branch must"
    } else {
        "Its tests are of computed fields, or would pass for a hidden value, or (under SYNC) go through a link whose field is not declared TYPE record<table>"
    }
}

impl Router {
    pub fn explain(&self, request: &Request, at: Versionstamp) -> Result<Value> {
        let (now, budget) = (Moment { view: self.store.view_at(at)?, time: Timestamp::now() }, self.settings.budget());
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
            plan.insert("incremental", plan.get("reruns").is_none());
        }
        Ok(plan.into())
    }
}
