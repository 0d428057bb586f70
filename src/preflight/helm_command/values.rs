//! The values that a Helm command is given, any of which may be a password.

use std::fs;

use serde_json::Value;

use super::arguments::HelmCommand;
use crate::preflight::passwords::Passwords;

const MAX_VALUES_FILE_BYTES: u64 = 16 << 20;

impl HelmCommand {
    /// The files that Helm takes values from.
    pub(super) fn value_files(&self) -> impl Iterator<Item = &str> {
        let of_keys = self
            .values_of("set-file")
            .flat_map(|list| list.split(','))
            .filter_map(|pair| Some(pair.split_once('=')?.1));
        self.values_of("values").flat_map(|list| list.split(',')).chain(of_keys).map(str::trim)
    }

    pub(super) fn passwords_in_flags(&self) -> Passwords {
        let mut passwords = Passwords::default();
        ["password", "kube-token"]
            .iter()
            .flat_map(|flag| self.values_of(flag))
            .for_each(|value| passwords.add(value));
        for setting in ["set", "set-string", "set-literal", "set-json"]
            .iter()
            .flat_map(|flag| self.values_of(flag))
        {
            let whole = setting.split_once('=').map_or(setting, |(_, value)| value);
            passwords.add(whole);
            [setting, whole]
                .iter()
                .filter_map(|json| serde_json::from_str(json).ok())
                .for_each(|json| passwords.add_all(&json));
            // A comma ends a value, unless a backslash comes before it.
            for pair in setting.replace("\\,", "\0").split(',') {
                let value = pair.split_once('=').map_or(pair, |(_, value)| value);
                passwords.add(&value.trim_matches(['{', '}']).replace('\\', "").replace('\0', ","));
            }
        }
        passwords
    }

    /// `input` is what Helm got on standard input.
    pub(super) fn all_values(&self, input: &[u8]) -> Passwords {
        let mut passwords = self.passwords_in_flags();
        let is_small_file = |path: &&str| {
            fs::metadata(path).is_ok_and(|own| own.is_file() && own.len() <= MAX_VALUES_FILE_BYTES)
        };
        let files = self.value_files().filter(is_small_file).filter_map(|path| fs::read(path).ok());
        for bytes in files.chain([input.into()]) {
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            passwords
                .add_all(&serde_saphyr::from_str(&text).unwrap_or_else(|_| Value::from(&*text)));
        }
        passwords
    }
}
