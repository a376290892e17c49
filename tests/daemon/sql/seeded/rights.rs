//! Random policies, grants, views and functions, and changes of them.

use super::dice::Dice;
use super::expression::Scope;
use super::query::{Grammar, with_literals};
use super::schema::{self, Relation, Schema};
use super::values::Kind;

const POLICIES_PER_TABLE: usize = 3;

/// Each function's head, and the bodies that it may have.
const FUNCTIONS: &[(&str, &[&str])] = &[
    (
        "my_team() RETURNS int",
        &[
            "LANGUAGE sql STABLE AS $$ SELECT nullif(current_setting('app.team', true), '')::int $$",
            "LANGUAGE sql AS $$ SELECT coalesce((auth.jwt() ->> 'team')::int, 1) $$",
            "LANGUAGE sql SECURITY DEFINER AS $$ SELECT team FROM members WHERE owner = auth.uid() ORDER BY team DESC $$",
        ],
    ),
    (
        "is_member(wanted bigint) RETURNS bool",
        &[
            "LANGUAGE sql STABLE SECURITY DEFINER SET search_path = '' AS $$
                SELECT EXISTS (SELECT FROM public.members WHERE team = wanted AND owner = auth.uid()) $$",
            "LANGUAGE sql SECURITY DEFINER STRICT AS $$
                SELECT level > 'low' FROM members WHERE team = $1 AND owner = auth.uid() $$",
            "LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
                IF auth.uid() IS NULL THEN RETURN wanted = 1; END IF;
                RETURN wanted IN (SELECT team FROM members WHERE owner = auth.uid());
            END $$",
        ],
    ),
    (
        "my_teams() RETURNS SETOF int",
        &[
            "LANGUAGE sql STABLE SECURITY DEFINER AS $$ SELECT team FROM members WHERE owner = auth.uid() $$",
            "LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
                RETURN QUERY SELECT team FROM members WHERE owner = auth.uid() AND level IS DISTINCT FROM 'low';
                IF auth.jwt() ->> 'role' <> 'member' THEN RETURN QUERY SELECT 2; END IF;
            END $$",
        ],
    ),
    (
        "level_in(wanted bigint) RETURNS level",
        &[
            "LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$ DECLARE own level; BEGIN
                SELECT level INTO own FROM members WHERE team = wanted AND owner = auth.uid();
                IF NOT FOUND THEN RETURN 'low'; ELSIF own IS NULL THEN own := 'mid'; END IF;
                RETURN own;
            END $$",
            "LANGUAGE sql SECURITY DEFINER AS $$ SELECT max(level) FROM members WHERE team = wanted $$",
        ],
    ),
    (
        "sees_t1(wanted bigint) RETURNS bool",
        &[
            "LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM t1 WHERE id = wanted) $$",
            "LANGUAGE sql STABLE SECURITY DEFINER AS $$ SELECT owner = auth.uid() FROM t1 WHERE id = wanted $$",
            "LANGUAGE plpgsql AS $$ DECLARE total int := 0; BEGIN
                SELECT count(*) INTO total FROM t1 WHERE id = wanted OR parent = wanted;
                CASE total WHEN 0 THEN RETURN false; WHEN 1 THEN RETURN true; ELSE RETURN NULL; END CASE;
            END $$",
        ],
    ),
];

/// They read no table under its policies, so any table can have them.
const PLAIN_POLICIES: &[&str] = &[
    "true",
    "owner = auth.uid()",
    "owner = (SELECT auth.uid()) OR team = my_team()",
    "team <> 3",
    "is_member(team)",
    "is_member(team) OR owner = auth.uid()",
    "team IN (SELECT my_teams())",
    "team = ANY (ARRAY(SELECT my_teams()))",
    "level_in(team) >= 'mid'",
    "auth.uid() IS NOT NULL",
    "current_user = 'staff' OR team < 3",
];

pub fn at_first(dice: &Dice, schema: &Schema) -> Vec<String> {
    let mut statements = Vec::new();
    for (head, bodies) in FUNCTIONS {
        statements.push(function(dice, head, bodies));
    }
    for (place, Relation { name, .. }) in schema.tables.iter().enumerate() {
        statements.push(format!(
            "ALTER TABLE {name} OWNER TO keeper; GRANT SELECT ON {name} TO PUBLIC"
        ));
        statements.push(row_security(dice, name));
        for number in 0..dice.between(1, POLICIES_PER_TABLE) {
            statements.push(policy(dice, schema, place, number));
        }
    }
    for (place, Relation { name, .. }) in schema.views.iter().enumerate() {
        statements.push(view(dice, schema, place));
        statements.push(format!("GRANT SELECT ON {name} TO PUBLIC"));
    }
    statements.push(grants(dice, schema));
    statements
}

pub fn change(dice: &Dice, schema: &Schema) -> String {
    let place = dice.below(schema.tables.len());
    let table = &schema.tables[place];
    match dice.below(12) {
        0..=3 => policy(dice, schema, place, dice.below(POLICIES_PER_TABLE)),
        4 => format!("DROP POLICY IF EXISTS p{} ON {}", dice.between(1, 2), table.name),
        5 => row_security(dice, &table.name),
        6..=7 => grants(dice, schema),
        8..=9 => {
            let (head, bodies) = dice.pick(FUNCTIONS);
            function(dice, head, bodies)
        }
        10 => view(dice, schema, dice.below(schema.views.len())),
        _ => match dice.below(3) {
            0 => "REVOKE member FROM staff".into(),
            1 => "GRANT member TO staff".into(),
            _ => schema::index(dice, table),
        },
    }
}

fn function(dice: &Dice, head: &str, bodies: &[&str]) -> String {
    format!("CREATE OR REPLACE FUNCTION {head} {}", dice.word(bodies))
}

fn row_security(dice: &Dice, table: &str) -> String {
    let switch = if dice.chance(80) { "ENABLE" } else { "DISABLE" };
    let force = dice.word(&["FORCE", "NO FORCE"]);
    format!("ALTER TABLE {table} {switch} ROW LEVEL SECURITY, {force} ROW LEVEL SECURITY")
}

/// The first of a table's policies is permissive and for all, so that few results are empty.
fn policy(dice: &Dice, schema: &Schema, place: usize, number: usize) -> String {
    let table = &schema.tables[place].name;
    let mut options = String::new();
    if number > 0 {
        options += &dice.maybe(25, " AS RESTRICTIVE");
        options += dice.word(&["", " FOR SELECT", " FOR SELECT", " FOR UPDATE"]);
        options += dice.word(&["", " TO member", " TO staff", " TO visitor, keeper"]);
    }
    let condition = policy_condition(dice, schema, place) + &dice.maybe(40, " OR team IN (1, 4)");
    format!(
        "DROP POLICY IF EXISTS p{number} ON {table}; CREATE POLICY p{number} ON {table}{options} USING ({condition})"
    )
}

fn policy_condition(dice: &Dice, schema: &Schema, place: usize) -> String {
    let table = &schema.tables[place];
    let name = &table.name;
    let plain = dice.word(PLAIN_POLICIES);
    let Some(linked) = &table.linked else {
        return plain.into();
    };
    match dice.below(10) {
        0 => format!("EXISTS (SELECT FROM members m WHERE m.team = {name}.team AND m.owner = auth.uid())"),
        1 => "team IN (SELECT team FROM members WHERE owner = auth.uid())".into(),
        2 if linked != name => format!("EXISTS (SELECT FROM {linked} l WHERE l.id = {name}.link)"),
        3 if linked != name => format!("link IN (SELECT id FROM {linked}) OR {plain}"),
        4 if linked != name => format!("sees_t1(link) OR {plain}"),
        5..=6 => {
            let scope = Scope::of_policy(table, &schema.tables[..place]);
            let condition = Grammar::new(dice).condition(&scope);
            format!("{} OR {plain}", with_literals(&condition))
        }
        _ => plain.into(),
    }
}

/// The view reads tables and earlier views. `OWNER TO postgres` lets it see every row.
fn view(dice: &Dice, schema: &Schema, place: usize) -> String {
    let Relation { name, columns, .. } = &schema.views[place];
    let readable = [&schema.tables[..], &schema.views[..place]].concat();
    let kinds: Vec<Kind> = columns.iter().map(|column| column.kind).collect();
    let select = Grammar::new(dice).select(&Scope::of_view(&readable), &kinds);
    // A view that is replaced must keep its types and collations.
    let typed = columns.iter().map(|column| {
        let collation = if column.kind == Kind::Text {
            " COLLATE \"default\""
        } else {
            ""
        };
        format!("{0}::{1}{collation} AS {0}", column.name, column.kind.name())
    });
    format!(
        "CREATE OR REPLACE VIEW {name} WITH (security_invoker = {}, security_barrier = {}) AS
            SELECT {} FROM ({}) v;
        ALTER VIEW {name} OWNER TO {}",
        dice.chance(50),
        dice.chance(25),
        typed.collect::<Vec<_>>().join(", "),
        with_literals(&select.text),
        dice.word(&["keeper", "keeper", "postgres"]),
    )
}

/// Each role gets the whole of the revocable table, most of its columns, or nothing.
fn grants(dice: &Dice, schema: &Schema) -> String {
    let table = schema.tables.iter().find(|table| table.is_revocable).unwrap();
    let name = &table.name;
    let mut statements = vec![format!("REVOKE SELECT ON {name} FROM PUBLIC, visitor, member, staff")];
    for role in ["visitor", "member", "staff"] {
        let names = dice.shuffled(table.columns.iter().map(|column| column.name.as_str()).collect());
        match dice.below(6) {
            0 => {}
            1..=2 => statements.push(format!("GRANT SELECT ({}) ON {name} TO {role}", names[1..].join(", "))),
            _ => statements.push(format!("GRANT SELECT ON {name} TO {role}")),
        }
    }
    statements.join("; ")
}
