//! JUnit XML, which every CI system shows.

use super::escape;
use crate::base::verdict::Verdict;

pub struct Suite {
    pub name: String,
    pub cases: Vec<Case>,
}

pub struct Case {
    pub name: String,
    /// `Unknown` is written as an error, so that it never shows as green.
    pub verdict: Verdict,
    pub detail: String,
}

pub fn render(suites: &[Suite]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for Suite { name, cases } in suites {
        let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
        let (suite, tests, failures, errors) =
            (escape(name), cases.len(), count(Verdict::Invalid), count(Verdict::Unknown));
        xml +=
            &format!("  <testsuite name=\"{suite}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\">\n");
        for Case { name, verdict, detail } in cases {
            let (summary, detail) = (escape(detail.lines().next().unwrap_or_default()), escape(detail));
            let body = match verdict {
                Verdict::Valid => String::new(),
                Verdict::Unknown => format!("<error message=\"{summary}\">{detail}</error>"),
                Verdict::Invalid => format!("<failure message=\"{summary}\">{detail}</failure>"),
            };
            xml += &format!("    <testcase classname=\"{suite}\" name=\"{}\">{body}</testcase>\n", escape(name));
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}
