//! What the source of `cupti-safe` says that it wraps. It is read as rustfmt lays it out,
//! since a parser would not see into its macros.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;
use fixtures::{files_below, workspace};
use regex_lite::Regex;

/// Maps a name of CUPTI's to the items of `cupti-safe` that stand for it.
pub type Counterparts = BTreeMap<String, Vec<String>>;

#[derive(Debug, Default)]
pub struct Source {
    /// These come from the doc aliases of public items, and from the list of kinds.
    pub counterparts: Counterparts,
    /// The C functions that the source calls.
    pub calls: BTreeSet<String>,
}

impl Source {
    pub fn read() -> Result<Self> {
        let (root, mut source) = (workspace().join("cupti-safe/src"), Self::default());
        let lib = fs::read_to_string(root.join("lib.rs"))?;
        for file in files_below(&root, "rs")? {
            let top = file.strip_prefix(&root)?.iter().next().unwrap_or_default();
            let top = top.to_string_lossy();
            let module = if lib.contains(&format!("pub mod {top};")) {
                format!("{top}::")
            } else {
                String::new()
            };
            source.add(&module, &fs::read_to_string(&file)?)?;
        }
        Ok(source)
    }

    fn add(&mut self, module: &str, code: &str) -> Result<()> {
        let call = Regex::new(r"\b(cupti[A-Z]\w*)\(")?;
        (self.calls).extend(call.captures_iter(code).map(|found| found[1].to_owned()));

        let alias = Regex::new(r#"alias = "(cupti[A-Z]\w*)""#)?;
        let of_type = Regex::new(r"^(?:impl(?:<.*?>)?| *pub (?:struct|enum)) (\w+)")?;
        let of_member = Regex::new(r"^( *)pub (?:unsafe |const )*fn (\w+)|^( {4})([A-Z]\w*)[ ,(]")?;
        let of_kind = Regex::new(r"^ {4}\w+ = (CUPTI_ACTIVITY_KIND_\w+)")?;
        let (mut owner, mut names) = ("", Vec::new());
        for line in code.lines() {
            names.extend(alias.captures_iter(line).map(|found| found[1].to_owned()));
            if line == "kinds! {" {
                owner = "Kind";
            } else if owner == "Kind" {
                names.extend(of_kind.captures(line).map(|found| found[1].to_owned()));
            }
            let item = if let Some(name) = of_type.captures(line).and_then(|found| found.get(1)) {
                owner = name.as_str();
                format!("{module}{owner}")
            } else if let Some(member) = of_member.captures(line) {
                match member
                    .iter()
                    .flatten()
                    .map(|group| group.as_str())
                    .collect::<Vec<_>>()[..]
                {
                    [_, "", name] => format!("{module}{name}"),
                    [.., name] => format!("{module}{owner}::{name}"),
                    [] => continue,
                }
            } else {
                // An alias of something private cannot be searched for.
                names.retain(|_| !line.contains("fn ") && !line.contains("struct "));
                continue;
            };
            for name in names.drain(..) {
                self.counterparts
                    .entry(name)
                    .or_default()
                    .push(item.clone());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_go_to_the_public_item_below_them() -> Result<()> {
        let code = r#"
#[doc(alias = "cuptiA")]
pub struct Trace;
impl<'a> Trace {
    #[doc(
        alias = "cuptiB",
        alias = "CUpti_Type"
    )]
    pub unsafe fn start() { cupti!(cuptiB()) }
    #[doc(alias = "cuptiHidden")]
    pub(crate) fn stop() {}
}
#[doc(alias = "cuptiB")]
pub fn free() {}
kinds! {
    Kernel = CUPTI_ACTIVITY_KIND_KERNEL since (13, 1),
}"#;
        let mut source = Source::default();
        source.add("m::", code)?;
        assert_eq!(
            format!("{:?}", source.counterparts),
            r#"{"CUPTI_ACTIVITY_KIND_KERNEL": ["m::Kind::Kernel"], "cuptiA": ["m::Trace"], "cuptiB": ["m::Trace::start", "m::free"]}"#
        );
        assert_eq!(source.calls, ["cuptiB".into()].into());
        Ok(())
    }
}
