//! Which groups of tests to run.

use std::process::Command;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Filter {
    /// Run only the groups of tests whose name contains one of these
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Take each NAME as a group's whole name
    #[arg(long, requires = "names")]
    exact: bool,
}

impl Filter {
    /// Fails if a name is that of none of `groups`.
    pub fn check(&self, groups: &[&str]) -> Result<()> {
        for name in &self.names {
            let is_known = groups.iter().any(|group| self.matches(name, group));
            let groups = groups.join(", ");
            ensure!(is_known, "nothing is called {name:?}; there are {groups}");
        }
        Ok(())
    }

    pub fn wants(&self, group: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| self.matches(name, group))
    }

    /// Adds the filter as the last arguments of another `run.sh`.
    pub fn pass_to(&self, run_sh: &mut Command) {
        run_sh.args(self.exact.then_some("--exact"));
        run_sh.arg("--").args(&self.names);
    }

    fn matches(&self, name: &str, group: &str) -> bool {
        if self.exact {
            group == name
        } else {
            group.contains(name)
        }
    }
}
