//! Assertions about a diagnosis.

use accel_device::{Finding, Severity};

/// Asserts the codes of the warnings and errors, in order, and that each can be acted on.
#[track_caller]
pub fn problems(findings: &[Finding], codes: &[&str]) {
    let found: Vec<_> = findings.iter().filter(|it| it.severity() != Severity::Info).collect();
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.code())), codes, "{findings:#?}");
    for finding in found {
        assert!(finding.remedy().is_some() && !finding.evidence().is_empty(), "{finding:#?}");
    }
}

/// Asserts that there is one problem, and that its text has each of `words`.
#[track_caller]
pub fn only(findings: &[Finding], code: &str, words: &[&str]) {
    problems(findings, &[code]);
    says(findings, code, words);
}

#[track_caller]
pub fn says(findings: &[Finding], code: &str, words: &[&str]) {
    let finding = findings.iter().find(|finding| finding.code() == code);
    let text = format!("{:?}", finding.unwrap_or_else(|| panic!("no {code} in {findings:#?}")));
    words.iter().for_each(|word| assert!(text.contains(word), "{word:?} is not in {text}"));
}
