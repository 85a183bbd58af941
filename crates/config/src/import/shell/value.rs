//! Values, how far they are known, and the variables that hold them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use crate::import::notes::Notes;
use crate::source::Problem;

/// A value, and the word that it came from.
#[derive(Clone, Default)]
pub(crate) struct Field {
    pub at: u32,
    /// Without the parts that are in doubt.
    pub known: String,
    pub(super) doubt: Option<Doubt>,
}

#[derive(Clone)]
pub(super) enum Doubt {
    /// A variable that the script never sets, and the shell would take as empty.
    Unset(Rc<str>),
    /// It depends on the machine. With the first variable that held it.
    Open(Option<Rc<str>>),
}

impl Field {
    pub fn new(at: u32, text: impl Into<String>) -> Self {
        Self {
            at,
            known: text.into(),
            doubt: None,
        }
    }

    pub(super) fn open(at: u32) -> Self {
        Self {
            doubt: Some(Doubt::Open(None)),
            ..Self::new(at, "")
        }
    }

    /// The text, if there is no doubt about it at all.
    pub fn certain(&self) -> Result<&str, Problem> {
        let advice = |name| format!("give it with --set {name}=VALUE");
        let message = match &self.doubt {
            None => return Ok(&self.known),
            Some(Doubt::Unset(name)) if name.starts_with(char::is_numeric) => {
                format!("`${name}` is an argument of the script: give its arguments after `--`")
            }
            Some(Doubt::Unset(name)) => format!("`${name}` is not set: {}", advice(name)),
            Some(Doubt::Open(Some(name))) => {
                format!(
                    "only running the script would tell `${name}`: {}",
                    advice(name)
                )
            }
            Some(Doubt::Open(None)) => {
                "only running the script would tell this value: write it out".into()
            }
        };
        Err(Problem::new(self.at, message))
    }

    /// The text, with unset variables taken as empty.
    pub(super) fn text(&self) -> Option<&str> {
        (!matches!(self.doubt, Some(Doubt::Open(_)))).then_some(&self.known)
    }

    /// Whether it is only here to say that a variable is not set.
    pub(super) fn is_nothing(&self) -> bool {
        self.known.is_empty() && matches!(self.doubt, Some(Doubt::Unset(_)))
    }

    pub(super) fn note_if_unset(&self, notes: &mut Notes) {
        if let Some(Doubt::Unset(name)) = &self.doubt
            && !name.starts_with(char::is_numeric)
        {
            notes.add(&format!("${name}"), self.at, || {
                format!("`${name}` is not set, and is taken as empty: --set {name}=VALUE sets it")
            });
        }
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.known += &other.known;
        self.share_doubt(other);
    }

    /// Keeps the graver of the two doubts.
    pub(super) fn share_doubt(&mut self, other: &Self) {
        if self.doubt.is_none() || self.text().is_some() && other.text().is_none() {
            self.doubt.clone_from(&other.doubt);
        }
    }

    /// Splits printed pieces into lines, each placed where it starts.
    pub(super) fn lines(pieces: &[Self]) -> Vec<Self> {
        let (mut lines, mut is_open) = (Vec::<Self>::new(), false);
        for piece in pieces {
            let nothing = piece.known.is_empty().then_some("");
            for text in piece.known.split_inclusive('\n').chain(nothing) {
                if !is_open {
                    lines.push(Self::new(piece.at, ""));
                }
                is_open = !text.ends_with('\n');
                let line = lines.last_mut().expect("one was pushed");
                line.known += text;
                line.share_doubt(piece);
            }
        }
        lines
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Index(i64),
    Name(String),
}

/// A plain variable is an array's element 0.
pub(super) type Array = BTreeMap<Key, Field>;

/// A function's or a subshell's changes, to be undone at its end.
struct Scope {
    is_subshell: bool,
    saved: HashMap<String, Option<Array>>,
}

#[derive(Default)]
pub(super) struct Variables {
    arrays: HashMap<String, Array>,
    /// Those that the user gave, which nothing in the script changes.
    settings: HashMap<String, Array>,
    scopes: Vec<Scope>,
    /// Those that `declare -A` made.
    pub associative: HashSet<String>,
    /// Whether a file that was not read may have set any variable.
    pub are_open: bool,
}

impl Variables {
    pub fn new(settings: &[(String, String)]) -> Self {
        let plain = |value: &String| Array::from([(Key::Index(0), Field::new(0, value))]);
        Self {
            settings: (settings
                .iter()
                .map(|(name, value)| (name.clone(), plain(value))))
            .collect(),
            ..Self::default()
        }
    }

    pub fn array(&self, name: &str) -> Option<&Array> {
        self.settings.get(name).or_else(|| self.arrays.get(name))
    }

    pub fn get(&self, name: &str, key: &Key) -> Field {
        let value = self.array(name).and_then(|array| array.get(key));
        value.cloned().unwrap_or_else(|| self.missing(name))
    }

    pub fn missing(&self, name: &str) -> Field {
        let is_machines =
            ["UID", "EUID", "USER", "HOSTNAME", "RANDOM", "PWD", "HOME"].contains(&name);
        let is_open = self.are_open && !name.starts_with(char::is_numeric) || is_machines;
        Field {
            doubt: Some(match is_open {
                true => Doubt::Open(Some(name.into())),
                false => Doubt::Unset(name.into()),
            }),
            ..Field::default()
        }
    }

    /// The variable, to change it, and how many bytes had to be copied first.
    pub fn change(&mut self, name: &str) -> (&mut Array, usize) {
        let mut copied = 0;
        let mut scopes = self.scopes.iter_mut().rev();
        if let Some(scope) =
            scopes.find(|scope| scope.is_subshell || scope.saved.contains_key(name))
            && !scope.saved.contains_key(name)
        {
            let array = self.arrays.get(name).cloned();
            let fields = array.iter().flat_map(Array::values);
            copied = fields.map(|field| field.known.len() + super::STEP).sum();
            scope.saved.insert(name.into(), array);
        }
        (self.arrays.entry(name.into()).or_default(), copied)
    }

    pub fn make_local(&mut self, name: &str) {
        if let Some(scope) = self.scopes.last_mut() {
            let save = || self.arrays.remove(name);
            scope.saved.entry(name.into()).or_insert_with(save);
        }
    }

    pub fn enter(&mut self, is_subshell: bool) {
        self.scopes.push(Scope {
            is_subshell,
            saved: HashMap::new(),
        });
    }

    pub fn leave(&mut self) {
        for (name, array) in self.scopes.pop().into_iter().flat_map(|scope| scope.saved) {
            match array {
                Some(array) => self.arrays.insert(name, array),
                None => self.arrays.remove(&name),
            };
        }
    }
}
