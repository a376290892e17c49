//! Picks among the functions or operators of one name, by the steps of the manual's chapter "Type Conversion".

use std::sync::Arc;

use super::coerce::{can_convert, category, common_type, is_preferred};
use crate::sql::builtins::{Pattern, Signature};
use crate::sql::scalar::casts::Context;
use crate::sql::scalar::{RangeType, Type};

pub struct Argument<'a> {
    pub name: Option<&'a str>,
    pub data_type: &'a Type,
}

/// A signature that a call fits.
pub struct Match<'s> {
    /// Which of those that were offered.
    pub place: usize,
    pub signature: &'s Signature,
    /// For each argument, the place of its parameter.
    pub parameters: Vec<usize>,
    pub bindings: Bindings,
}

pub enum Mismatch {
    None,
    Several,
}

/// What a call's polymorphic types stand for.
#[derive(Default)]
pub struct Bindings {
    element: Option<Type>,
    range: Option<Arc<RangeType>>,
    compatible: Option<Type>,
}

impl Bindings {
    /// `None` if the arguments do not fit.
    fn of(pairs: &[(&Pattern, &Type)]) -> Option<Self> {
        let mut bindings = Self::default();
        let mut compatible = Vec::new();
        for (pattern, actual) in pairs {
            match (pattern, actual) {
                (Pattern::Any, _) | (_, Type::Unknown) | (Pattern::Record, Type::Record(_)) => {}
                (Pattern::Exact(wanted), _) if can_convert(actual, wanted, Context::Implicit) => {}
                (Pattern::AnyElement | Pattern::AnyNonArray | Pattern::AnyEnum, _) => bindings.set_element(actual)?,
                (Pattern::AnyArray, Type::Array(element)) => bindings.set_element(element)?,
                (Pattern::AnyRange, Type::Range(range)) | (Pattern::AnyMultirange, Type::Multirange(range)) => {
                    bindings.set_element(&range.element)?;
                    (bindings.range.get_or_insert_with(|| range.clone()) == range).then_some(())?;
                }
                (Pattern::AnyCompatible, _) => compatible.push(*actual),
                (Pattern::AnyCompatibleArray, Type::Array(element)) => compatible.push(element),
                _ => return None,
            }
        }
        bindings.compatible = Some(common_type(compatible.into_iter())?);
        let is_array = |bound: &Option<Type>| matches!(bound, Some(Type::Array(_)));
        let fits = |(pattern, _): &(&Pattern, &Type)| match pattern {
            Pattern::AnyNonArray | Pattern::AnyArray => !is_array(&bindings.element),
            Pattern::AnyCompatibleArray => !is_array(&bindings.compatible),
            Pattern::AnyEnum => matches!(bindings.element, Some(Type::Enum(_))),
            _ => true,
        };
        pairs.iter().all(fits).then_some(bindings)
    }

    fn set_element(&mut self, actual: &Type) -> Option<()> {
        (self.element.get_or_insert_with(|| actual.clone()) == actual).then_some(())
    }

    /// The type that a pattern stands for, if the arguments tell.
    pub fn resolve(&self, pattern: &Pattern) -> Option<Type> {
        match pattern {
            Pattern::Exact(exact) => Some(exact.clone()),
            Pattern::AnyElement | Pattern::AnyNonArray | Pattern::AnyEnum => self.element.clone(),
            Pattern::AnyArray => self.element.as_ref().map(Type::array),
            Pattern::AnyRange => self.range.clone().map(Type::Range),
            Pattern::AnyMultirange => self.range.clone().map(Type::Multirange),
            Pattern::AnyCompatible => self.compatible.clone(),
            Pattern::AnyCompatibleArray => self.compatible.as_ref().map(Type::array),
            Pattern::Any | Pattern::Record => None,
        }
    }
}

impl Match<'_> {
    pub fn pattern(&self, argument: usize) -> &Pattern {
        &self.signature.parameters[self.parameters[argument]].pattern
    }

    fn exact(&self, argument: usize) -> Option<&Type> {
        match self.pattern(argument) {
            Pattern::Exact(exact) => Some(exact),
            _ => None,
        }
    }

    fn accepts(&self, types: &[&Type]) -> Option<Bindings> {
        let pairs: Vec<_> = (0..types.len()).map(|at| (self.pattern(at), types[at])).collect();
        Bindings::of(&pairs)
    }
}

/// The place of each argument's parameter, if their number and their names fit.
fn assign(signature: &Signature, args: &[Argument]) -> Option<Vec<usize>> {
    let parameters = &signature.parameters;
    let mut places = Vec::new();
    for (at, arg) in args.iter().enumerate() {
        places.push(match arg.name {
            Some(name) => {
                let place = parameters.iter().position(|parameter| parameter.name == name)?;
                (!places.contains(&place)).then_some(place)?
            }
            None if signature.is_variadic => at.min(parameters.len() - 1),
            None => (at < parameters.len()).then_some(at)?,
        });
    }
    let is_given = |place: usize| places.contains(&place) || parameters[place].default.is_some();
    (0..parameters.len()).all(is_given).then_some(places)
}

/// Of two signatures that are the same for this call, the earlier one wins.
pub fn resolve<'s>(signatures: &[&'s Signature], args: &[Argument], is_operator: bool) -> Result<Match<'s>, Mismatch> {
    let types: Vec<&Type> = args.iter().map(|arg| arg.data_type).collect();
    let all = 0..args.len();
    let mut candidates: Vec<Match> = Vec::new();
    for (place, signature) in signatures.iter().enumerate() {
        let Some(parameters) = assign(signature, args) else {
            continue;
        };
        let mut candidate = Match {
            place,
            signature,
            parameters,
            bindings: Bindings::default(),
        };
        let is_same = |other: &Match| all.clone().all(|at| other.pattern(at) == candidate.pattern(at));
        if !candidates.iter().any(is_same)
            && let Some(bindings) = candidate.accepts(&types)
        {
            candidate.bindings = bindings;
            candidates.push(candidate);
        }
    }
    if candidates.is_empty() {
        return Err(Mismatch::None);
    }

    // If one side of an operator is unknown, it is first taken to be of the other's type.
    let assumed = match types[..] {
        [Type::Unknown, known] | [known, Type::Unknown] if is_operator => vec![known, known],
        _ => types.clone(),
    };
    keep_best(&mut candidates, |candidate| {
        all.clone().all(|at| candidate.exact(at) == Some(assumed[at]))
    });
    let known = all.clone().filter(|at| *types[*at] != Type::Unknown);
    keep_best(&mut candidates, |candidate| {
        known
            .clone()
            .filter(|at| candidate.exact(*at) == Some(types[*at]))
            .count()
    });
    keep_best(&mut candidates, |candidate| {
        let is_good = |at: &usize| {
            let is_fallback = |wanted: &Type| is_preferred(wanted) && category(wanted) == category(types[*at]);
            candidate
                .exact(*at)
                .is_some_and(|wanted| wanted == types[*at] || is_fallback(wanted))
        };
        known.clone().filter(is_good).count()
    });
    prefer_for_unknowns(&mut candidates, &types);

    let mut known_types = known.map(|at| types[at]);
    if let Some(first) = known_types.next()
        && known_types.all(|other| other == first)
    {
        keep_best(&mut candidates, |candidate| {
            candidate.accepts(&vec![first; types.len()]).is_some()
        });
    }
    match candidates.len() {
        1 => Ok(candidates.remove(0)),
        _ => Err(Mismatch::Several),
    }
}

fn keep_best<S: Ord>(candidates: &mut Vec<Match>, score: impl Fn(&Match) -> S) {
    let best = candidates.iter().map(&score).max();
    candidates.retain(|candidate| Some(score(candidate)) == best);
}

/// An unknown argument is taken for a string if any candidate wants one, or else for what they all want.
fn prefer_for_unknowns(candidates: &mut Vec<Match>, types: &[&Type]) {
    const PSEUDO_TYPE: char = 'P';
    let category_at = |candidate: &Match, at: usize| candidate.exact(at).map_or(PSEUDO_TYPE, category);
    let is_preferred_at = |candidate: &Match, at: usize| candidate.exact(at).is_some_and(is_preferred);
    let mut wanted = Vec::new();
    for at in (0..types.len()).filter(|at| *types[*at] == Type::Unknown) {
        let categories: Vec<char> = candidates.iter().map(|candidate| category_at(candidate, at)).collect();
        let chosen = if categories.contains(&'S') { 'S' } else { categories[0] };
        if chosen != 'S' && categories.iter().any(|other| *other != chosen) {
            return;
        }
        let mut of_category = candidates
            .iter()
            .filter(|candidate| category_at(candidate, at) == chosen);
        wanted.push((at, chosen, of_category.any(|candidate| is_preferred_at(candidate, at))));
    }
    keep_best(candidates, |candidate| {
        wanted.iter().all(|(at, chosen, has_preferred)| {
            category_at(candidate, *at) == *chosen && (!has_preferred || is_preferred_at(candidate, *at))
        })
    });
}
