//! Calls each built-in function on edge values of its parameters' types.

use lqrouter::error::{Error, Result};
use lqrouter::sql::builtins::{self, Body, Builtin, Call, Pattern, Returns};
use lqrouter::sql::error::{FEATURE_NOT_SUPPORTED, sqlstate};
use lqrouter::sql::scalar::{Collation, Datum, Type, casts};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::edge_values::{self, Sample};
use super::referee::{self, Referee, shown};
use crate::support::postgres::version;
use crate::support::setting;

const MOST_ROWS: usize = 100;

#[test]
fn operators_give_postgresqls_answers() {
    check(is_operator, 1);
}

#[test]
fn functions_and_aggregates_give_postgresqls_answers() {
    check(|builtin| !is_operator(builtin), 3);
}

fn is_operator(builtin: &Builtin) -> bool {
    !builtin.signature.name.starts_with(char::is_alphabetic)
}

fn check(is_wanted: fn(&Builtin) -> bool, most_refused_percent: usize) {
    let mut wanted: Vec<_> = builtins::all().filter(|builtin| is_wanted(builtin)).collect();
    wanted.sort_by_key(|builtin| &builtin.text);
    let mut random = StdRng::seed_from_u64(setting("TEST_SEED", 0));
    let mut referee = Referee::default();
    for builtin in wanted {
        let instances = instances(builtin);
        let mut calls = setting("TEST_CALLS", 120) as usize;
        // The six comparisons share their code, and the test of each type's order is thorough.
        if matches!(builtin.body, Body::Compare(_)) {
            calls /= 6;
        }
        for instance in &instances {
            instance.check(calls.div_ceil(instances.len().min(3)), &mut random, &mut referee);
        }
    }
    referee.judge(most_refused_percent);
}

/// A function, with a type for each argument and for each column of its result.
struct Instance {
    builtin: &'static Builtin,
    types: Vec<Type>,
    results: Vec<Type>,
}

fn instances(builtin: &'static Builtin) -> Vec<Instance> {
    let signature = &builtin.signature;
    let parameters: Vec<_> = signature
        .parameters
        .iter()
        .map(|parameter| &parameter.pattern)
        .collect();
    let results = match &signature.returns {
        Returns::Value(pattern) | Returns::Set(pattern) => vec![pattern],
        Returns::Table(columns) => columns.iter().map(|column| &column.pattern).collect(),
    };
    let has = |pattern| parameters.contains(&&pattern);
    let choices = if parameters.iter().all(|pattern| matches!(pattern, Pattern::Exact(_))) {
        "int4"
    } else if has(Pattern::AnyRange) || has(Pattern::AnyMultirange) {
        "int4range numrange daterange tstzrange"
    } else if has(Pattern::AnyEnum) {
        "mood"
    } else if has(Pattern::Record) {
        "pair"
    } else if has(Pattern::AnyArray) || has(Pattern::AnyCompatibleArray) {
        "int4 text numeric citext pair"
    } else {
        "int4 text numeric bool float8 bpchar inet timestamptz mood pair jsonb int4[]"
    };

    let mut instances = Vec::new();
    for choice in choices.split(' ').map(edge_values::named) {
        if choice.element().is_some() && has(Pattern::AnyNonArray) {
            continue;
        }
        let resolve = |patterns: &[&Pattern]| patterns.iter().map(|pattern| resolve(pattern, &choice)).collect();
        let mut types: Vec<_> = resolve(&parameters);
        let results: Vec<_> = resolve(&results);
        // With these types PostgreSQL would pick another function, or none.
        let takes_element = has(Pattern::AnyElement) && results[0].element().is_some();
        if choice.element().is_some() && takes_element || choice == Type::Jsonb && signature.name == "||" {
            continue;
        }
        if signature.is_variadic {
            types.push(types[types.len() - 1].clone());
        }
        instances.push(Instance {
            builtin,
            types,
            results,
        });
    }
    instances
}

/// `choice` is the element's type, or the range's if there is one.
fn resolve(pattern: &Pattern, choice: &Type) -> Type {
    match (pattern, choice) {
        (Pattern::Exact(exact), _) => exact.clone(),
        (Pattern::AnyArray | Pattern::AnyCompatibleArray, _) => choice.array(),
        (Pattern::AnyMultirange, Type::Range(range)) => Type::Multirange(range.clone()),
        (Pattern::AnyElement, Type::Range(range)) => range.element.clone(),
        _ => choice.clone(),
    }
}

impl Instance {
    fn check(&self, calls: usize, random: &mut StdRng, referee: &mut Referee) {
        let samples = |(at, data_type)| edge_values::for_argument(&self.builtin.signature, at, data_type);
        let mut choices: Vec<_> = self.types.iter().enumerate().map(samples).collect();
        let is_aggregate = matches!(self.builtin.body, Body::Aggregate(_));
        if !self.builtin.is_strict || is_aggregate {
            for samples in &mut choices {
                samples.extend(vec![Sample::NULL; samples.len().div_ceil(8)]);
            }
        }
        let combinations = choices.iter().map(Vec::len).fold(1, usize::saturating_mul);
        if is_aggregate {
            for count in 0..calls / 4 {
                let rows = (0..count % 5).map(|_| pick(&choices, random)).collect();
                self.check_call(rows, random, referee);
            }
        } else if combinations <= calls {
            for number in 0..combinations {
                self.check_call(vec![combination(&choices, number)], random, referee);
            }
        } else {
            for _ in 0..calls {
                self.check_call(vec![pick(&choices, random)], random, referee);
            }
        }
    }

    /// Only an aggregate has other than one row of arguments.
    fn check_call(&self, mut rows: Vec<Vec<&Sample>>, random: &mut StdRng, referee: &mut Referee) {
        // A `citext` takes its letters' case from the database, whatever its own collation is.
        let has_citext = self
            .types
            .iter()
            .any(|data_type| data_type.name().starts_with("citext"));
        let has_text = self.types.iter().any(Type::has_collation) && !has_citext;
        let (name, collation) = referee::collations()[if has_text { random.random_range(0..3) } else { 0 }];
        if ["min", "max"].contains(&self.builtin.signature.name.as_str()) {
            // Which of two equal values these give is left open.
            rows.sort_by_key(|row| self.types[0].key(&row[0].datum, collation).unwrap());
            rows.dedup_by_key(|row| self.types[0].key(&row[0].datum, collation).unwrap());
        }
        if self.builtin.is_ordered_set {
            self.arrange_as_ordered_set(&mut rows, collation);
        }
        let written = |row: &[&Sample]| {
            let constants = row.iter().zip(&self.types).map(|(sample, data_type)| {
                let constant = referee::constant(sample.text, data_type);
                if has_text && data_type.has_collation() {
                    format!("({constant} COLLATE {name})")
                } else {
                    constant
                }
            });
            constants.collect::<Vec<_>>()
        };
        let query = match self.builtin.body {
            Body::Aggregate(_) if rows.is_empty() => {
                self.aggregate_query(&[written(&vec![&Sample::NULL; self.types.len()])]) + " WHERE false"
            }
            Body::Aggregate(_) => self.aggregate_query(&rows.iter().map(|row| written(row)).collect::<Vec<_>>()),
            _ => self.query(&written(&rows[0])),
        };
        let datums = |row: &Vec<&Sample>| row.iter().map(|sample| sample.datum.clone()).collect();
        let ours = self.run(&rows.iter().map(datums).collect::<Vec<_>>(), collation);
        if let Some(state) = ours.as_ref().err().and_then(sqlstate) {
            let may_fail = self.builtin.can_fail || state == FEATURE_NOT_SUPPORTED;
            assert!(may_fail, "{} is said not to fail, but does: {query}", self.builtin.text);
        }
        referee.expect(&self.builtin.text, query, ours);
    }

    /// All rows have the same fraction, and come in the order of their values.
    fn arrange_as_ordered_set(&self, rows: &mut [Vec<&Sample>], collation: Collation) {
        let last = self.types.len() - 1;
        let Some(first) = rows.first().cloned() else { return };
        for row in rows.iter_mut() {
            row[..last].copy_from_slice(&first[..last]);
        }
        rows.sort_by_key(|row| self.types[last].key(&row[last].datum, collation).ok());
    }

    fn query(&self, arguments: &[String]) -> String {
        let name = &self.builtin.signature.name;
        let call = match arguments {
            [only] if is_operator(self.builtin) => format!("{name} {only}"),
            [left, right] if is_operator(self.builtin) => format!("{left} {name} {right}"),
            _ => format!("\"{name}\"({})", arguments.join(", ")),
        };
        let columns = column_names(self.results.len());
        let all_rows = format!(
            "SELECT string_agg(format('{}', {columns}), '; ')",
            "%L,".repeat(self.results.len())
        );
        match self.builtin.signature.returns {
            Returns::Value(_) => format!("SELECT format('%L', {call})"),
            Returns::Set(_) => format!("{all_rows} FROM (SELECT {call}) found ({columns})"),
            Returns::Table(_) => format!("{all_rows} FROM {call} found ({columns})"),
        }
    }

    fn aggregate_query(&self, rows: &[Vec<String>]) -> String {
        let name = &self.builtin.signature.name;
        if self.types.is_empty() {
            return format!("SELECT format('%L', {name}(*)) FROM generate_series(1, {})", rows.len());
        }
        let columns = column_names(self.types.len());
        let call = if self.builtin.is_ordered_set {
            let last = self.types.len() - 1;
            format!("{name}({}) WITHIN GROUP (ORDER BY c{last})", rows[0][..last].join(", "))
        } else {
            format!("{name}({columns})")
        };
        let rows: Vec<_> = rows.iter().map(|row| format!("({})", row.join(", "))).collect();
        format!(
            "SELECT format('%L', {call}) FROM (VALUES {}) given ({columns})",
            rows.join(", ")
        )
    }

    fn run(&self, rows: &[Vec<Datum>], collation: Collation) -> Result<String> {
        let budget = referee::budget();
        let call = Call {
            types: &self.types,
            result: &self.results[0],
            collation,
            budget: &budget,
        };
        let result = match self.builtin.for_version(version() as u32 * 10_000).body {
            Body::Scalar(body) => body(&call, &rows[0])?,
            Body::Aggregate(body) => {
                let is_skipped = |row: &&[Datum]| self.builtin.is_strict && row.first().is_some_and(Datum::is_null);
                body(
                    &call,
                    &rows
                        .iter()
                        .map(Vec::as_slice)
                        .filter(|row| !is_skipped(row))
                        .collect::<Vec<_>>(),
                )?
            }
            Body::Compare(comparison) => comparison.holds(self.compare(&call, &rows[0])?).into(),
            Body::Rows(body) => {
                let mut found = Vec::new();
                body(&call, &rows[0], &mut |row| {
                    let columns = row
                        .iter()
                        .zip(&self.results)
                        .map(|(datum, data_type)| Ok(shown(datum, data_type)? + ","));
                    found.push(columns.collect::<Result<String>>()?);
                    if found.len() > MOST_ROWS {
                        Err(Error::invalid("Too many rows"))
                    } else {
                        Ok(())
                    }
                })?;
                return Ok(found.join("; "));
            }
        };
        shown(&result, call.result)
    }

    /// As the binder does it: in the type that the other one converts to.
    fn compare(&self, call: &Call, args: &[Datum]) -> Result<std::cmp::Ordering> {
        let [left, right] = &self.types[..] else { unreachable!() };
        let widens =
            left != right && casts::find(left, right).is_some_and(|cast| cast.context == casts::Context::Implicit);
        let common = if widens && *right != Type::Name { right } else { left };
        let convert = |at: usize| casts::convert(&args[at], &self.types[at], common, call.budget);
        common.compare(&convert(0)?, &convert(1)?, call.collation)
    }
}

fn column_names(count: usize) -> String {
    (0..count).map(|at| format!("c{at}")).collect::<Vec<_>>().join(", ")
}

fn pick<'a>(choices: &'a [Vec<Sample>], random: &mut StdRng) -> Vec<&'a Sample> {
    choices.iter().map(|samples| samples.choose(random).unwrap()).collect()
}

/// Each number below the product of the lists' lengths gives another one.
fn combination(choices: &[Vec<Sample>], mut number: usize) -> Vec<&Sample> {
    let mut picked = Vec::new();
    for samples in choices {
        picked.push(&samples[number % samples.len()]);
        number /= samples.len();
    }
    picked
}
