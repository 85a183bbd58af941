//! Devices, gathered into their circuits.

use std::collections::HashMap;

use fairwire_packet::Prefix;

use super::network::Network;
use super::sheet::{Column, Sheet};
use super::{Tree, megabits};
use crate::fields;
use crate::import::notes::Notes;
use crate::import::plan::{self, Class, Queue, Rates};
use crate::source::Problem;

const MINIMUMS: [Column; 2] = [Column::DownMin, Column::UpMin];
const MAXIMUMS: [Column; 2] = [Column::DownMax, Column::UpMax];

pub(super) fn read(
    text: &str,
    network: Option<&Network>,
    tree: &mut Tree,
    notes: &mut Notes,
) -> Result<(), Problem> {
    let mut sheet = Sheet::open(text)?;
    let mut circuits: HashMap<String, usize> = HashMap::new();
    // The rows of circuits that had no address so far.
    let mut bare = Vec::new();
    let nodes = tree.classes.len();
    while sheet.advance(notes)? {
        let id = sheet.get(Column::CircuitId);
        let circuit = match circuits.get(id) {
            Some(&known) => {
                compare(&sheet, network, &tree.classes[known], notes)?;
                known
            }
            None => {
                let class = circuit(&sheet, network, notes)?;
                let added = tree.add(class);
                let added =
                    added.map_err(|cause| Problem::new(sheet.at(Column::CircuitId), cause))?;
                // A device without an id is a circuit of its own.
                if !id.is_empty() {
                    circuits.insert(id.into(), added);
                }
                added
            }
        };
        let rules = &mut tree.classes[circuit].rules;
        rules.extend(rule(&sheet)?);
        if rules.is_empty() {
            bare.push((circuit, sheet.at(Column::Ipv4)));
        }
    }
    for (circuit, at) in bare {
        if tree.classes[circuit].rules.is_empty() {
            notes.say(at, "this circuit has no address, and is left out");
        }
    }
    (tree
        .classes
        .extract_if(nodes.., |circuit| circuit.rules.is_empty()))
    .for_each(drop);
    Ok(())
}

fn circuit(
    sheet: &Sheet<'_>,
    network: Option<&Network>,
    notes: &mut Notes,
) -> Result<Class, Problem> {
    let (min, max) = (rates(sheet, MINIMUMS)?, rates(sheet, MAXIMUMS)?);
    for way in [0, 1] {
        if max[way] == 0 {
            return Err(sheet.problem(MAXIMUMS[way], "a circuit needs a rate above zero"));
        }
        if min[way] > max[way] {
            let (min, max) = (sheet.get(MINIMUMS[way]), sheet.get(MAXIMUMS[way]));
            let cause = format!("{min} is above the maximum of {max}");
            return Err(sheet.problem(MINIMUMS[way], cause));
        }
    }
    Ok(Class {
        name: name(sheet),
        parent: parent(sheet, network, notes),
        min,
        max,
        queue: queue(sheet, notes)?,
        ..Class::default()
    })
}

/// Notes a further device whose row says something else than its circuit's first.
fn compare(
    sheet: &Sheet<'_>,
    network: Option<&Network>,
    first: &Class,
    notes: &mut Notes,
) -> Result<(), Problem> {
    let rates = [rates(sheet, MINIMUMS)?, rates(sheet, MAXIMUMS)?];
    let parent = parent(sheet, network, notes);
    let (what, column) = if rates != [first.min, first.max] && rates != [[0; 2]; 2] {
        ("other rates", Column::DownMin)
    } else if parent.is_some() && parent != first.parent {
        ("another parent", Column::Parent)
    } else {
        return Ok(());
    };
    notes.add(what, sheet.at(column), || {
        let name = &first.name;
        format!("an earlier row gives `{name}` {what}: the circuit's first row holds")
    });
    Ok(())
}

fn name(sheet: &Sheet<'_>) -> String {
    let (id, name) = (sheet.get(Column::CircuitId), sheet.get(Column::CircuitName));
    if !id.is_empty() && !name.is_empty() && id != name {
        return format!("{id} {name}");
    }
    let devices = [Column::DeviceName, Column::DeviceId].map(|column| sheet.get(column));
    let mut names = [id, name].into_iter().chain(devices);
    names
        .find(|name| !name.is_empty())
        .unwrap_or("circuit")
        .into()
}

fn parent(sheet: &Sheet<'_>, network: Option<&Network>, notes: &mut Notes) -> Option<usize> {
    let columns = [Column::ParentId, Column::Parent, Column::AnchorId];
    let mut given = (columns
        .into_iter()
        .map(|column| (column, sheet.get(column))))
    .filter(|(_, cell)| !cell.is_empty());
    let found = given.clone().find_map(|(column, cell)| match column {
        Column::Parent => network?.by_name.get(cell),
        _ => network?.by_id.get(cell),
    });
    if let Some(&class) = found {
        return class;
    }
    // Integrations write `none` for a circuit without a parent.
    let (column, cell) = given.find(|(_, cell)| !cell.eq_ignore_ascii_case("none"))?;
    match network {
        Some(network) if network.by_name.is_empty() => {}
        Some(_) => notes.add("no node", sheet.at(column), || {
            format!("the network has no node `{cell}`: this circuit goes directly on the link")
        }),
        None => notes.say(
            sheet.at(column),
            "without network.json, this circuit goes directly on the link",
        ),
    }
    None
}

fn rates(sheet: &Sheet<'_>, columns: [Column; 2]) -> Result<Rates, Problem> {
    let [down, up] = columns.map(|column| {
        let cell = sheet.get(column);
        let rate = number(cell, sheet.spares_commas()).and_then(megabits);
        rate.map_err(|why| sheet.problem(column, format_args!("`{cell}` is not a rate: {why}")))
    });
    Ok([down?, up?])
}

fn number(cell: &str, spares_commas: bool) -> Result<f64, String> {
    let parsed = match cell.split_once(',') {
        None if cell.is_empty() => return Ok(0.0),
        None => cell.parse(),
        Some((whole, rest)) if rest.len() != 3 || whole == "0" && spares_commas => {
            format!("{whole}.{rest}").parse()
        }
        Some(_) => return Err("use a point for a fraction, and nothing between thousands".into()),
    };
    parsed.map_err(|_| "write a number of megabits, such as 2.5".into())
}

/// `sqm` names a queue, or one for each direction.
fn queue(sheet: &Sheet<'_>, notes: &mut Notes) -> Result<Option<Queue>, Problem> {
    let cell = sheet.get(Column::Sqm).to_lowercase();
    let (down, up) = cell.split_once('/').unwrap_or((&cell, &cell));
    match [down.trim(), up.trim()] {
        ["none", "none"] => Ok(Some(Queue::Fifo(None))),
        ["" | "fq_codel", "" | "fq_codel"] => Ok(None),
        [
            "" | "fq_codel" | "cake" | "none",
            "" | "fq_codel" | "cake" | "none",
        ] => {
            notes.add("sqm", sheet.at(Column::Sqm), || {
                format!("`{cell}` becomes fq-codel in both directions")
            });
            Ok(None)
        }
        _ => Err(sheet.problem(
            Column::Sqm,
            format_args!("`{cell}` is none of cake, fq_codel and none"),
        )),
    }
}

/// The rule for a device's addresses, if it has any.
fn rule(sheet: &Sheet<'_>) -> Result<Option<String>, Problem> {
    let mut addresses = Vec::new();
    for column in [Column::Ipv4, Column::Ipv6] {
        let is_separator = |c: char| matches!(c, ',' | ';') || c.is_whitespace();
        for word in sheet
            .get(column)
            .split(is_separator)
            .filter(|word| !word.is_empty())
        {
            let (prefix, _): (Prefix, _) =
                fields::prefix(word).map_err(|cause| sheet.problem(column, cause))?;
            // An unquoted list of addresses moves every later cell, and so the rates.
            if column == Column::Ipv6 && prefix.network().is_ipv4() {
                let cause = format!("`{word}` is IPv4: a cell with several addresses needs quotes");
                return Err(sheet.problem(column, cause));
            }
            addresses.push(plan::prefix(prefix));
        }
    }
    Ok((!addresses.is_empty()).then(|| format!("address = {}", plan::one_or_list(&addresses))))
}
