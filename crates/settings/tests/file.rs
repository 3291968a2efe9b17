//! Settings as people save them, and errors that point at a line without quoting a secret.

use std::collections::BTreeMap;
use std::time::Duration;

use lasthop_settings::{ByteSize, NonEmpty, Period, SecretSource, SettingsFile, Step};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    wait: Option<Period>,
    size: Option<ByteSize>,
    names: Option<NonEmpty<String>>,
    secrets: BTreeMap<String, SecretSource>,
}

fn read(text: &str, section: &str) -> Result<Section, String> {
    let file = SettingsFile::parse(text).map_err(|error| error.to_string())?;
    file.section(section).map_err(|error| error.to_string())
}

#[test]
fn a_bom_crlf_case_and_padding_change_nothing() {
    let text = "\u{feff}[send]\r\n wait = ' 15S ' \r\nsize = '2 kib'\r\nnames = 'a'\r\n";
    let section = read(text, "send").unwrap();
    assert_eq!(section.wait, Some(Period(Duration::from_secs(15))));
    assert_eq!(section.size, Some(ByteSize(2048)));
    assert_eq!(section.names.unwrap().into_vec(), ["a"]);
}

#[test]
fn an_error_shows_the_line_and_the_remedy() {
    let error = read("# note\r\n[send]\r\nnames = []\r\n", "send").unwrap_err();
    assert_eq!(
        error,
        "settings:3: an empty list could mean all or none. List what you mean, or remove the line\n  3 | names = []"
    );
    let error = read("[sned]\n", "send").unwrap_err();
    assert!(
        error.starts_with("settings:1: `sned` is not a section"),
        "{error}"
    );
}

#[test]
fn no_error_quotes_a_secret() {
    for (text, section) in [
        ("[upstream]\nsecrets = 'hunter2'", "upstream"),
        ("[upstream]\nsecrets = { a = 271828 }", "upstream"),
        ("[upstream]\nsecrets = { a = 'hunter2' ", "upstream"),
        ("[upstream]\nsecrets = { a = hunter2 }", "upstream"),
        ("[upstream]\n'hunter2=='", "upstream"),
        ("[send]\nproxy = 'http://u:hunter2@p'", "send"),
        ("proxy2 = 'http://u:hunter2@p'", "send"),
    ] {
        let error = read(text, section).unwrap_err();
        assert!(
            !error.contains("hunter2") && !error.contains("271828"),
            "{error}"
        );
    }
}

#[test]
fn secrets_come_from_text_a_variable_or_a_file_beside_the_settings() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lasthop.toml");
    std::fs::write(folder.path().join("s"), "\u{feff}from-file\r\n").unwrap();
    let text = "[upstream.secrets]\na = 'text'\nb = { file = 's' }\nc = { env = 'CARGO_PKG_NAME' }";
    std::fs::write(&path, text).unwrap();

    let file = SettingsFile::load(&path).unwrap();
    let sources = file.section::<Section>("upstream").unwrap().secrets;
    let read = |source: &SecretSource| source.read(&file).unwrap().expose().to_owned();
    let secrets: Vec<_> = sources.values().map(read).collect();
    assert_eq!(secrets, ["text", "from-file", "lasthop-settings"]);
    assert!(!format!("{sources:?}").contains("text"));
}

#[test]
fn a_later_check_can_point_at_its_value() {
    let file = SettingsFile::parse("[[grant]]\na = 1\n[[grant]]\na = 2\n").unwrap();
    let steps = [Step::Key("grant"), Step::Index(1), Step::Key("a")];
    assert_eq!(file.error_at(&steps, "no").line(), Some(4));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_value_is_read_or_refused_on_its_line(value in "[ -~é]{0,20}") {
        if let Err(error) = read(&format!("[send]\nsize = {value}"), "send") {
            prop_assert!(error.starts_with("settings:2: "), "{}", error);
        }
    }
}
