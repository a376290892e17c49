//! Random writes.

use super::dice::Dice;
use super::schema::{Column, Relation, Schema};
use super::values::{Kind, TEAMS};

/// Runs the statements as one transaction. One that breaks a constraint is left out.
pub fn transaction(statements: &[String]) -> String {
    let quoted: Vec<String> = statements
        .iter()
        .map(|statement| format!("$w${statement}$w$"))
        .collect();
    format!("CALL referee.attempt({})", quoted.join(",\n  "))
}

pub fn random_transaction(dice: &Dice, schema: &Schema) -> String {
    let length = *dice.pick(&[1, 1, 2, 4, 8]);
    let statements: Vec<String> = (0..length).map(|_| statement(dice, schema)).collect();
    transaction(&statements)
}

fn statement(dice: &Dice, schema: &Schema) -> String {
    let table = dice.pick(&schema.tables);
    let name = &table.name;
    let rows = rows(dice, schema, table);
    match dice.below(20) {
        0..=7 => insert(dice, schema, table),
        8..=9 => format!("DELETE FROM {name} WHERE {rows}"),
        10 => format!("UPDATE {name} SET team = team % {TEAMS} + 1 WHERE {rows}"),
        // Any column can come up, so keys change too.
        _ => {
            let column = dice.pick(&table.columns);
            let value = value(dice, schema, table, column);
            format!("UPDATE {name} SET {} = {value} WHERE {rows}", column.name)
        }
    }
}

pub fn insert(dice: &Dice, schema: &Schema, table: &Relation) -> String {
    let values: Vec<String> = table
        .columns
        .iter()
        .map(|column| value(dice, schema, table, column))
        .collect();
    format!("INSERT INTO {} VALUES ({})", table.name, values.join(", "))
}

/// A condition for one row, or for several.
fn rows(dice: &Dice, schema: &Schema, table: &Relation) -> String {
    let team = dice.between(1, TEAMS);
    match table.name.as_str() {
        _ if dice.chance(15) => format!("team = {team}"),
        "members" => format!("team = {team} AND owner = '{}'", Kind::Person.value(dice)),
        _ if dice.chance(15) => format!("id % 3 = {}", dice.below(3)),
        _ => format!("id = {}", dice.between(1, schema.ids)),
    }
}

fn value(dice: &Dice, schema: &Schema, table: &Relation, column: &Column) -> String {
    let id = dice.between(1, schema.ids);
    // Most references are to a row that is there, or foreign keys would keep the tables nearly empty.
    let existing = |table: &str| format!("(SELECT id FROM {table} ORDER BY id < {id}, id LIMIT 1)");
    match column.name.as_str() {
        "id" => id.to_string(),
        "parent" if dice.chance(40) => "NULL".into(),
        _ if dice.chance(12) => "NULL".into(),
        "parent" | "link" if dice.chance(10) => id.to_string(),
        "parent" => existing(&table.name),
        "link" => existing(table.linked.as_ref().unwrap()),
        "team" => dice.between(1, TEAMS).to_string(),
        _ => format!("'{}'", column.kind.value(dice)),
    }
}
