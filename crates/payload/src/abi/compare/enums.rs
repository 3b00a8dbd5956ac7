//! Compares the enumerators of two versions of an enum.

use std::collections::{HashMap, HashSet};

use super::change::{Effect, Line};
use super::comparison::Comparison;
use super::constants::is_same_value;
use super::names::{self, Siblings};

impl Comparison<'_> {
    pub(super) fn compare_enumerators(
        &mut self,
        old: &[(String, i128)],
        new: &[(String, i128)],
        enum_name: &str,
    ) -> Vec<Line> {
        self.report.enumerators.extend(old.iter().cloned());
        if old == new {
            return Vec::new();
        }
        let old_names: HashSet<&str> = old.iter().map(|(name, _)| name.as_str()).collect();
        let new_values: HashMap<&str, i128> =
            new.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        let added = new.iter().filter(|(name, _)| !old_names.contains(name.as_str()));
        let added_values: HashSet<i128> = added.map(|(_, value)| *value).collect();
        // An enumerator that was only another name for a value can go.
        let kept = old.iter().filter(|(name, value)| new_values.get(name.as_str()) == Some(value));
        let kept_values: HashSet<i128> = kept.map(|(_, value)| *value).collect();
        let siblings = Siblings::new(enum_name, &old_names);
        let is_version = old_names.iter().all(|name| names::is_version(name, &|_| true));

        let mut lines = Vec::new();
        for (name, value) in old {
            let as_constant =
                || Some(self.context.new.description.headers.constants.get(name)?.first()?.value);
            let new_value = new_values.get(name.as_str()).copied().or_else(as_constant);
            let line = match new_value {
                Some(new_value) if is_same_value(*value, new_value) => continue,
                Some(new_value) => format!("{name} changed from {value} to {new_value}"),
                None if added_values.contains(value) || kept_values.contains(value) => continue,
                None => format!("{name} ({value}) is removed"),
            };

            let rules = self.context.rules;

            if rules.ignore.matches(name) {
                self.report.allowed.insert(format!("verify.ignore exempts this change: {line}"));
            } else if new_value.is_none_or(|new_value| new_value > *value)
                && siblings.is_count(name)
            {
                self.report.allowed.insert(format!("{line}, which is allowed for a count"));
            } else if !is_version {
                lines.push((line, Effect::Value));
            }
        }
        lines
    }
}
