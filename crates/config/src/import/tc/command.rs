//! Picks tc's commands out of the programs that a script starts.

use super::TcOptions;
use super::arguments::{Arguments, abbreviates};
use super::device::{Deletion, Device};
use super::{class, filter, qdisc};
use crate::endpoint;
use crate::import::notes::Notes;
use crate::import::shell::{Call, Field, Status};
use crate::source::Problem;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Object {
    Qdisc,
    Class,
    Filter,
}

const OBJECTS: [(&str, Object); 3] = [
    ("qdisc", Object::Qdisc),
    ("class", Object::Class),
    ("filter", Object::Filter),
];

pub(super) struct Reader<'a> {
    options: &'a TcOptions,
    /// The one that the user chose, or else the first that the script shapes.
    pub device: Option<Device>,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a TcOptions) -> Self {
        Self {
            options,
            device: None,
        }
    }

    pub fn call(&mut self, call: Call<'_>, notes: &mut Notes) -> Result<Status, Problem> {
        let (first, rest) = (&call.fields[0], &call.fields[1..]);
        let is_object = |field: &Field| OBJECTS.iter().any(|(name, _)| *name == field.known);
        if is_object(first) {
            return self.command(call.fields, call.unsure, notes);
        }
        // Whatever stands before `qdisc add` is tc, be it in a variable that is not known.
        if program(first) == "tc" || rest.first().is_some_and(is_object) && rest.len() > 2 {
            return self.invocation(call, notes);
        }
        let words = || rest.iter().flat_map(|field| field.known.split_whitespace());
        let has = |wanted: &[&str]| words().any(|word| wanted.contains(&word));
        let runs_tc = |(first, second): (&str, &str)| {
            first.rsplit('/').next() == Some("tc")
                && OBJECTS.iter().any(|(name, _)| *name == second)
        };
        let refuse = |cause: String| Err(Problem::new(first.at, cause));
        let (name, pairs) = (program(first), || words().zip(words().skip(1)));
        if pairs().any(runs_tc) && has(&["add", "replace", "change"]) && name != "logger" {
            return refuse(format!(
                "`{name}` starts tc in a way that can't be followed: call tc itself"
            ));
        }
        let sets_priority = name == "nft" && pairs().any(|pair| pair == ("priority", "set"));
        if sets_priority || has(&["CLASSIFY", "IPMARK"]) && !has(&["-D", "--delete", "-C"]) {
            return refuse(
                "a class that the firewall chooses can't be carried over: \
                 set a mark there, and match it with a `fw` filter"
                    .into(),
            );
        }
        if name.is_empty() || name.ends_with(".sh") {
            notes.say(
                first.at,
                "this command is not followed: add any tc commands in it to the script",
            );
        }
        let prepares = matches!(name, "modprobe" | "insmod" | "sleep" | "logger" | "cd")
            || name == "ip" && has(&["set", "add"]);
        Ok(prepares.then_some(true))
    }

    /// `tc` and its own options.
    fn invocation(&mut self, call: Call<'_>, notes: &mut Notes) -> Result<Status, Problem> {
        let mut rest = &call.fields[1..];
        while let Some(option) = rest.first().and_then(|field| field.known.strip_prefix('-')) {
            let option = option.trim_start_matches('-');
            if abbreviates(option, "batch") {
                let is_piped = rest
                    .get(1)
                    .is_none_or(|file| matches!(&*file.known, "-" | "/dev/stdin"));
                let advice = "the script does not hold this batch: import that file instead";
                let lines = call.input.filter(|_| is_piped);
                return self.batch(
                    lines.ok_or(Problem::new(rest[0].at, advice))?,
                    call.unsure,
                    notes,
                );
            }
            rest = &rest[rest
                .len()
                .min(1 + usize::from(abbreviates(option, "netns")))..];
        }
        self.command(rest, call.unsure, notes)
    }

    fn batch(
        &mut self,
        lines: &[Field],
        unsure: Option<u32>,
        notes: &mut Notes,
    ) -> Result<Status, Problem> {
        let mut fields = Vec::new();
        for line in lines {
            let text = line
                .certain()?
                .split('#')
                .next()
                .unwrap_or_default()
                .trim_end();
            let words = text.trim_end_matches('\\').split_whitespace();
            fields.extend(words.map(|word| Field::new(line.at, word)));
            if !text.ends_with('\\') {
                self.command(&fields, unsure, notes)?;
                fields.clear();
            }
        }
        self.command(&fields, unsure, notes).and(Ok(Some(true)))
    }

    /// From the object on: `qdisc add dev eth0`.
    fn command(
        &mut self,
        fields: &[Field],
        unsure: Option<u32>,
        notes: &mut Notes,
    ) -> Result<Status, Problem> {
        let [object, verb, rest @ ..] = fields else {
            fields
                .iter()
                .try_for_each(|field| field.certain().map(drop))?;
            return Ok(None);
        };
        let (name, action) = (object.certain()?, verb.certain()?);
        let is = |keywords: &[&str]| keywords.iter().any(|keyword| abbreviates(action, keyword));
        if is(&["show", "list", "ls", "lst", "get", "help"]) {
            return Ok(None);
        }
        let is_deletion = is(&["delete", "flush"]);
        let named = rest.iter().position(|field| field.known == "dev");
        let device = named.and_then(|index| rest.get(index + 1));
        let kind = OBJECTS
            .iter()
            .find(|(keyword, _)| abbreviates(name, keyword));
        let mut arguments = Arguments::new(verb, rest, notes, self.options.rate);
        let Some(&(_, kind)) = kind.filter(|_| is_deletion || is(&["add", "change", "replace"]))
        else {
            let cause = format!("`tc {name} {action}` can't be carried over");
            return if is_deletion {
                Ok(Some(true))
            } else {
                Err(Problem::new(object.at, cause))
            };
        };
        if is_deletion {
            let own = self
                .device
                .as_mut()
                .filter(|own| device.is_some_and(|d| d.known == own.name));
            // Clean-up lines are often wrong, and tc's complaint thrown away.
            if let (Some(own), Ok(Some(deletion))) = (own, deletion(kind, &mut arguments)) {
                own.deletions.push(deletion);
            }
            return Ok(Some(true));
        }

        let device = device.ok_or_else(|| arguments.problem("this command needs a `dev`"))?;
        let name = device.certain()?;
        if self
            .options
            .device
            .as_ref()
            .is_some_and(|chosen| chosen != name)
        {
            return Ok(Some(true));
        }
        if self.is_of_hook(kind, rest) {
            return hook(kind, &mut arguments).and(Ok(Some(true)));
        }
        if let Some(at) = unsure {
            return Err(Problem::new(
                at,
                "only running the script would tell how this comes out, and tc commands depend on it: \
                 give its variables with --set, or take the commands out of the condition",
            ));
        }
        endpoint::interface(name).map_err(|cause| Problem::new(device.at, cause))?;
        let own = self.device.get_or_insert_with(|| Device::new(name));
        if own.name != name {
            let first = &own.name;
            return Err(Problem::new(
                device.at,
                format!(
                    "the script shapes both `{first}` and `{name}`, and a configuration holds one tree: \
                     import each, with --dev {first} and --dev {name}"
                ),
            ));
        }
        own.apply_deletions();
        let may_exist = !is(&["add"]);
        match kind {
            Object::Qdisc => qdisc::add(own, &mut arguments, may_exist),
            Object::Class => class::add(own, &mut arguments, may_exist),
            Object::Filter => filter::add(own, &mut arguments, may_exist),
        }?;
        Ok(Some(true))
    }

    /// Whether a command is about the hooks before and after the queues.
    fn is_of_hook(&self, kind: Object, fields: &[Field]) -> bool {
        const HOOKS: u16 = 0xffff;
        let words = || fields.iter().map(|field| field.known.as_str());
        let mut head = words().take_while(|&word| !matches!(word, "action" | "mirred"));
        let is_taken = self
            .device
            .as_ref()
            .is_some_and(|own| own.find_qdisc(HOOKS).is_some());
        let is_parent = |(key, value): (&str, &str)| {
            key == "parent" && value.to_ascii_lowercase().starts_with("ffff:")
        };
        head.any(|word| matches!(word, "ingress" | "egress" | "clsact"))
            || kind == Object::Filter && !is_taken && words().zip(words().skip(1)).any(is_parent)
    }
}

fn program(field: &Field) -> &str {
    field.known.rsplit('/').next().unwrap_or_default()
}

fn hook(kind: Object, arguments: &mut Arguments<'_>) -> Result<(), Problem> {
    let redirects = arguments.holds("mirred") && arguments.holds("redirect");
    match kind {
        Object::Filter if redirects && !arguments.holds("police") => {
            arguments.note(
                "this redirection is left out: fairwire shapes incoming traffic \
                 between two interfaces, with no ifb",
            );
            Ok(())
        }
        Object::Filter => Err(arguments.problem(
            "a policer or filter outside the queues can't be carried over: \
             leave it to tc, and take it out of the script",
        )),
        _ => Ok(()),
    }
}

fn deletion(kind: Object, arguments: &mut Arguments<'_>) -> Result<Option<Deletion>, Problem> {
    let (mut parent, mut class, mut priority, mut handle) = (None, None, None, None);
    while let Some(word) = arguments.next()? {
        match word {
            "dev" => drop(arguments.value()?),
            "ingress" | "egress" | "clsact" => return Ok(None),
            "parent" => parent = arguments.handle()?,
            "classid" => class = arguments.handle()?,
            "prio" | "pref" | "priority" | "preference" => priority = Some(arguments.number()?),
            "handle" => handle = Some(arguments.value()?.to_owned()),
            _ => {}
        }
    }
    Ok(match kind {
        Object::Qdisc => Some(Deletion::Qdisc(parent)),
        Object::Class => class.map(Deletion::Class),
        Object::Filter => Some(Deletion::Filters {
            parent,
            priority,
            handle,
        }),
    })
}
