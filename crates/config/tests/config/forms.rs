//! One configuration, spelled in the ways that people and programs do.

use fairwire_config::{Config, Direction};

use crate::{LINK, leaf, load, refusal, udp};

/// Enough for many batches.
const CLASSES: usize = 300;

fn each(form: impl Fn(usize, String) -> String) -> String {
    (0..CLASSES)
        .map(|n| form(n, format!("10.0.{}.{}", n / 200, n % 200)))
        .collect()
}

fn tables() -> String {
    each(|n, address| {
        format!(
            "[[class]]\nname = \"c{n}\"\nmax = {{ up = \"1mbit\" }}\nmatch = [{{ address = \"{address}\" }}]\n"
        )
    })
}

fn list() -> String {
    let classes = each(|n, address| {
        format!("  {{ name = 'c{n}', max.up = '1mbit', match = [{{ address = '{address}' }}] }},\n")
    });
    format!("class = [\n{classes}]\n")
}

fn meaning(config: &Config) -> String {
    let policies = Direction::BOTH.map(|direction| config.policy(direction));
    format!("{:?} {policies:?} {:?}", config.names, config.warnings)
}

#[test]
fn every_form_means_the_same() {
    let plain = format!("{LINK}{}", tables());
    let expected = load(&plain);
    assert_eq!(
        leaf(&expected, Direction::Down, &udp("1.1.1.1:1", "10.0.1.99:1")),
        "c299"
    );
    let subtables = each(|n, address| {
        format!(
            "[[ \"class\" ]] # {n}\nname='c{n}'\n[class.max]\nup='1mbit'\n[[class.match]]\naddress='{address}'\n"
        )
    });
    let disguised = each(|n, address| {
        format!(
            "# [[class]]\n[[class]]\nmatch = [\n# ]\n{{address = '''\n{address}'''}}]\nname = \"c{n}\"\nmax.up = '1mbit'\n"
        )
    });
    let forms = [
        format!("\u{feff}{plain}"),
        plain.replace('\n', "\r\n"),
        plain
            .replace('\n', " \t\n\n\t")
            .replace("\"1mbit\"", "\" 1 Mbit/s \""),
        plain
            .replace("[link]", "[Link]")
            .replace("name", "Name")
            .replacen("[[class]]", "[[CLASS]]", 3),
        format!("{}{}", tables(), LINK.trim_end()),
        format!(
            "[link]\n{}[link.rate]\ndown = '100mbit'\nup = '0.1gbit'",
            tables()
        ),
        format!("link = {{ rate = '100mbit' }}\n{subtables}"),
        format!("{LINK}{disguised}"),
        format!("{}{LINK}", list()),
        format!("{}\n{LINK}", list().replace('\n', "").replace(",]", "]")),
    ];
    for (index, form) in forms.iter().enumerate() {
        assert!(meaning(&load(form)) == meaning(&expected), "form {index}");
    }
}

#[test]
fn a_mistake_deep_in_a_file_is_placed_exactly() {
    for text in [format!("{LINK}{}", tables()), format!("{}{LINK}", list())] {
        for wrong in ["10.0.1.x", "10.0.1.77\"'"] {
            let text = text.replace("10.0.1.77", wrong);
            let (index, line) = text
                .lines()
                .enumerate()
                .find(|(_, line)| line.contains(wrong))
                .unwrap();
            let place = refusal(&text).place.unwrap();
            assert_eq!(place.line, index + 1);
            let start = line.find(wrong).unwrap();
            assert!((start..start + 14).contains(&place.column), "{place:?}");
        }
    }
}

#[test]
fn a_key_of_the_link_cannot_be_set_again_far_below() {
    let message = refusal(&format!("{LINK}{}{LINK}", tables())).message;
    assert_eq!(message, "`rate` is set twice");
}

#[test]
fn no_damage_causes_a_panic() {
    const PIECES: [&str; 14] = [
        "[",
        "]",
        "{",
        "}",
        ",",
        "\"",
        "'''",
        "\n",
        "=",
        ".",
        "\u{e9}",
        "\u{feff}",
        "[[class]]",
        "99999999999999999999",
    ];
    let office = include_str!("../../../../examples/office.toml");
    let texts = [
        office.to_owned(),
        format!(
            "{}]\n{LINK}",
            &list()[..list().find("  { name = 'c40'").unwrap()]
        ),
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    let mut loaded = 0;
    for _ in 0..3000 {
        let mut text = rng.choice(&texts).unwrap().clone();
        for _ in 0..rng.usize(1..3) {
            let start = text.floor_char_boundary(rng.usize(..text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..4));
            text.replace_range(
                start..end,
                if rng.bool() {
                    PIECES[rng.usize(..14)]
                } else {
                    ""
                },
            );
        }
        match Config::parse(&text) {
            Ok(_) => loaded += 1,
            Err(error) => assert!(error.to_string().starts_with("configuration:")),
        }
    }
    assert!((100..2900).contains(&loaded));
}
