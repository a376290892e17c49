//! Whom a plan is evaluated for.

use std::sync::{Arc, LazyLock};

use crate::budget::Budget;
use crate::catalog::{Identity, IdentityParts, Place};
use crate::execute::{AnsweredRule, Caller, Clock, Runner};
use crate::plan::{RowRule, Selection};
use crate::query::syntax::{Expr, Role};
use crate::router::services::Services;
use crate::router::slice::Moment;
use crate::store::View;
use crate::value::digest::Digest;

static ANY_USER: LazyLock<Arc<Identity>> = LazyLock::new(Arc::default);
static ANY_SYSTEM_USER: LazyLock<Arc<Identity>> =
    LazyLock::new(|| Identity::system(Place::default(), Role::Viewer).into());

pub struct Viewer {
    pub caller: Caller,
    /// Set if it stands for every user who gives these answers. `caller` is then nobody in particular.
    answers: Option<Vec<AnsweredRule>>,
    /// Equal for viewers who see the same.
    pub key: u128,
}

impl Viewer {
    /// One user, and all who agree with them on the parts of an identity in `identity_parts`.
    pub fn user(caller: Caller, identity_parts: &IdentityParts) -> Self {
        let mut key = place_digest(&caller.place);
        key.value(&identity_parts.project(&caller.identity, &caller.place));
        Self {
            caller,
            answers: None,
            key: key.finish(),
        }
    }

    /// Everyone in this caller's database who is as subject to rules, and gives these answers to them.
    pub fn anyone_like(caller: &Caller, answers: Vec<AnsweredRule>) -> Self {
        let is_system = caller.identity.is_system();
        let mut key = place_digest(&caller.place);
        key.text("anyone");
        key.flag(is_system);
        for answered in &answers {
            key.number(answered.space.0.into());
            add_rule(&mut key, &answered.rule);
        }
        let identity = if is_system { &ANY_SYSTEM_USER } else { &ANY_USER };
        let caller = Caller::new(Arc::clone(identity), caller.place.clone());
        Self {
            caller,
            answers: Some(answers),
            key: key.finish(),
        }
    }

    /// Whether it stands for many users, and so has no identity.
    pub fn is_shared(&self) -> bool {
        self.answers.is_some()
    }

    pub fn runner<'a>(&'a self, at: &'a Moment, services: &'a Services, budget: &'a Budget) -> Runner<'a> {
        self.runner_on(&at.view, Clock::Fixed(at.time), services, budget)
    }

    pub fn runner_on<'a>(
        &'a self,
        view: &'a View,
        clock: Clock,
        services: &'a Services,
        budget: &'a Budget,
    ) -> Runner<'a> {
        let runner = Runner::watching(view, &self.caller, &services.settings, budget, clock);
        match &self.answers {
            Some(answers) => runner.without_identity(answers),
            None => runner,
        }
    }
}

fn place_digest(place: &Place) -> Digest {
    let mut digest = Digest::default();
    digest.text(&place.namespace);
    digest.text(&place.database);
    digest
}

pub fn add_selection(digest: &mut Digest, selection: &Selection) {
    add_rule(digest, &selection.rule);
    add_expr(digest, &selection.filter);
}

fn add_rule(digest: &mut Digest, rule: &RowRule) {
    add_expr(digest, &rule.residual);
    digest.number(rule.pins.len() as u128);
    for pin in &rule.pins {
        digest.value(&pin.path.iter().cloned().map(Into::into).collect());
        digest.value(&pin.value);
    }
}

fn add_expr(digest: &mut Digest, expr: &Expr) {
    digest.text(&expr.to_string());
    // The text does not tell all constants apart.
    expr.walk(&mut |part| {
        if let Expr::Value(constant) = part {
            digest.value(constant);
        }
    });
}
