//! The rules under `match`.

use std::ops::Range;

use fairwire_packet::{Branch, Crowded, MAX_RULES, MAX_TESTS, Prefix, Rule, RuleList, Ruleset};
use fairwire_sched::ClassId;

use crate::fields;
use crate::layout::Layout;
use crate::source::Problem;
use crate::value::{Keys, Value, optional};
use crate::warnings::Warnings;

const BY_MARK: &str = "have the firewall mark those packets, and match `mark`";

const KEYS: Keys<14> = Keys {
    table: "a rule",
    known: [
        "order", "address", "src", "dst", "port", "src_port", "dst_port", "protocol", "dscp",
        "vlan", "mac", "mark", "app", "host",
    ],
    synonyms: &[
        ("ip", "address"),
        ("ipv4", "address"),
        ("ipv6", "address"),
        ("addr", "address"),
        ("net", "address"),
        ("subnet", "address"),
        ("source", "src"),
        ("src_ip", "src"),
        ("destination", "dst"),
        ("dest", "dst"),
        ("dst_ip", "dst"),
        ("sport", "src_port"),
        ("dport", "dst_port"),
        ("proto", "protocol"),
        ("tos", "dscp"),
        ("vlan_id", "vlan"),
        ("fwmark", "mark"),
        ("application", "app"),
        ("domain", "host"),
        ("hostname", "host"),
        ("sni", "host"),
    ],
    unsupported: &[("uid", BY_MARK), ("user", BY_MARK), ("cgroup", BY_MARK)],
};

/// Where a rule was written. A rule with lists becomes several, which share a site.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleSite {
    /// The class that it belongs to.
    pub class: ClassId,
    /// Its place among that class's rules, counted from 1.
    pub number: u32,
    /// Its bytes in the [`Source`](crate::Source).
    pub span: Range<u32>,
}

/// The rules in the file's order. Until they are placed, classes go by that order too.
#[derive(Default)]
pub(crate) struct Rules {
    list: RuleList,
    /// What the table at hand expands to.
    combinations: Vec<Rule>,
    /// The `order` and the index of each rule that has one.
    orders: Vec<(u32, u32)>,
    pub sites: Vec<RuleSite>,
    /// Where the first rule that asks for a mark stands.
    pub first_mark: Option<u32>,
}

impl Rules {
    pub fn refuse(&self, Crowded { rule }: Crowded) -> Problem {
        let message = format!(
            "with this rule, a packet would have to try more than {MAX_TESTS} in turn: \
             use fewer ranges of ports that overlap, or fewer masks, among siblings"
        );
        Problem::new(self.sites[rule].span.start, message)
    }

    pub fn read(
        &mut self,
        class: u32,
        rules: Value<'_>,
        warnings: &mut Warnings,
    ) -> Result<(), Problem> {
        for (number, table) in (1..).zip(rules.items()) {
            self.expand(table, warnings)?;
            if self.combinations.iter().any(|rule| rule.mark.is_some()) {
                self.first_mark.get_or_insert(table.at());
            }
            let site = RuleSite {
                class: ClassId(class),
                number,
                span: table.span(),
            };
            self.sites
                .resize(self.sites.len() + self.combinations.len(), site);
            for rule in self.combinations.drain(..) {
                self.list.push(class, &rule);
            }
        }
        Ok(())
    }

    /// Gives the rules their classes' ids, and hands them over.
    pub fn place(&mut self, layout: &Layout) -> Ruleset {
        let mut rules = std::mem::take(&mut self.list);
        rules.renumber(|class| layout.ids[class as usize].0);
        if !self.orders.is_empty() {
            self.orders.sort_unstable();
            let first = self.orders.iter().map(|&(_, index)| index);
            let moved = rules.put_first(first.collect());
            let site = |index: u32| self.sites[index as usize].clone();
            self.sites = moved.into_iter().map(site).collect();
        }
        for site in &mut self.sites {
            site.class = layout.ids[site.class.index()];
        }
        let branch = |node: &crate::layout::Node| Branch {
            parent: node.parent.map(|parent| parent.0),
            leaf: node.leaf.0,
        };
        Ruleset {
            classes: layout.nodes.iter().map(branch).collect(),
            rules,
            default: layout.default.0,
        }
    }

    /// Makes one rule for each combination of the values that the table lists.
    fn expand(&mut self, table: Value<'_>, warnings: &mut Warnings) -> Result<(), Problem> {
        let [order, fields @ ..] = table.fields(&KEYS)?;
        let lists = fields.iter().flatten();
        let count = lists.fold(1_usize, |count, list| count.saturating_mul(list.count()));
        if count > MAX_RULES - self.sites.len() {
            return Err(table.problem(format!(
                "there are more than {MAX_RULES} rules, counting every combination of listed values"
            )));
        }
        if let Some(order) = optional(order, |order| order.integer(1..=u32::MAX))? {
            let indexes = (self.sites.len() as u32..).take(count);
            self.orders.extend(indexes.map(|index| (order, index)));
        }
        self.combinations.resize(count, Rule::default());
        let mut run = count;
        for (key, list) in KEYS.known.into_iter().skip(1).zip(fields) {
            let Some(list) = list else { continue };
            let choices = list.count();
            if choices == 0 {
                return Err(list.problem(format!(
                    "an empty list matches nothing: give `{key}` a value"
                )));
            }
            run /= choices;
            for (choice, item) in list.items().enumerate() {
                let runs = self
                    .combinations
                    .chunks_mut(run.max(1))
                    .skip(choice)
                    .step_by(choices);
                set(key, item, runs.flatten(), &mut self.list, warnings)?;
            }
        }
        Ok(())
    }
}

fn set<'a>(
    key: &str,
    value: Value<'_>,
    rules: impl Iterator<Item = &'a mut Rule>,
    list: &mut RuleList,
    warnings: &mut Warnings,
) -> Result<(), Problem> {
    macro_rules! fill {
        ($field:ident, $value:expr) => {{
            let value = Some($value?);
            rules.for_each(|rule| rule.$field = value)
        }};
    }
    match key {
        "address" => fill!(address, prefix(value, warnings)),
        "src" => fill!(src, prefix(value, warnings)),
        "dst" => fill!(dst, prefix(value, warnings)),
        "port" => fill!(port, value.parse(fields::ports)),
        "src_port" => fill!(src_port, value.parse(fields::ports)),
        "dst_port" => fill!(dst_port, value.parse(fields::ports)),
        "protocol" => fill!(protocol, value.parse(fields::protocol)),
        "dscp" => fill!(dscp, value.parse(fields::dscp)),
        "vlan" => fill!(vlan, value.parse(fields::vlan)),
        "mark" => fill!(mark, value.parse(fields::mark)),
        "app" => fill!(app, value.parse(fields::app)),
        "host" => fill!(host, value.parse(fields::host).map(|host| list.host(host))),
        _ => fill!(mac, value.parse(fields::mac)),
    }
    Ok(())
}

fn prefix(value: Value<'_>, warnings: &mut Warnings) -> Result<Prefix, Problem> {
    let (prefix, stray_bits) = value.parse(fields::prefix)?;
    if stray_bits {
        warnings.add(value.at(), || {
            format!(
                "this matches all of {prefix}: for the one address, leave out the slash and length"
            )
        });
    }
    Ok(prefix)
}
