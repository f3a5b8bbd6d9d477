//! The certificates and the login, from variables and the files that they name.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use ureq::tls::{self, Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

use crate::environment::Environment;
use crate::{Error, Result};

const CA: &str = "ACCEL_ETCD_CA";
const CERT: &str = "ACCEL_ETCD_CERT";
const KEY: &str = "ACCEL_ETCD_KEY";
const USER: &str = "ACCEL_ETCD_USER";
const PASSWORD: &str = "ACCEL_ETCD_PASSWORD";
const PASSWORD_FILE: &str = "ACCEL_ETCD_PASSWORD_FILE";

const MAX_FILE: u64 = 4 << 20;

pub(super) struct Settings {
    pub(super) tls: TlsConfig,
    pub(super) login: Option<Login>,
}

/// It has no `Debug`, so that it cannot be logged.
pub(super) struct Login {
    pub(super) user: String,
    pub(super) password: String,
}

pub(super) fn read(env: &Environment) -> Result<Settings> {
    let client = match (certificates(env, CERT)?, file(env, KEY)?) {
        (None, None) => None,
        (Some(_), None) => return Err(env.missing(KEY, CERT)),
        (None, Some(_)) => return Err(env.missing(CERT, KEY)),
        (Some(chain), Some(pem)) => {
            let key = PrivateKey::from_pem(pem.as_bytes());
            let key =
                key.map_err(|_| invalid(KEY, "its file has no unencrypted key in PEM form"))?;
            Some(ClientCert::new_with_certs(&chain, key))
        }
    };
    #[allow(deprecated, reason = "the other provider is a far larger build, and may need CMake")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(certificates(env, CA)?.map_or(RootCerts::WebPki, RootCerts::from))
        .client_cert(client);
    Ok(Settings { tls: tls.build(), login: login(env)? })
}

fn login(env: &Environment) -> Result<Option<Login>> {
    let given = env.raw(PASSWORD).map(|password| password.to_string_lossy().into_owned());
    let password = match (given, file(env, PASSWORD_FILE)?) {
        (Some(_), Some(_)) => return Err(invalid(PASSWORD, format!("set beside {PASSWORD_FILE}"))),
        (given, read) => given.or(read),
    };
    match (env.text(USER), password) {
        (None, None) => Ok(None),
        (Some(user), _) if user.contains(':') => {
            Err(invalid(USER, format!("takes the name alone; the password goes in {PASSWORD}")))
        }
        (Some(_), None) => Err(env.missing(PASSWORD, USER)),
        (None, Some(_)) => Err(env.missing(USER, "a password")),
        // Editors end a file with a line break, and so does a Secret that was made with `echo`.
        (Some(user), Some(password)) => {
            Ok(Some(Login { user, password: password.trim_end_matches(['\r', '\n']).to_owned() }))
        }
    }
}

fn certificates(
    env: &Environment,
    variable: &'static str,
) -> Result<Option<Vec<Certificate<'static>>>> {
    let Some(pem) = file(env, variable)? else { return Ok(None) };
    // Indented in a YAML file, or padded by an editor, it is still the same certificate.
    let pem: String = pem.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let mut certificates = Vec::new();
    for item in tls::parse_pem(pem.as_bytes()) {
        if let PemItem::Certificate(found) =
            item.map_err(|why| env.invalid(variable, why.to_string()))?
        {
            certificates.push(found);
        }
    }
    if certificates.is_empty() {
        return Err(env.invalid(variable, "the file has no certificate in PEM form"));
    }
    Ok(Some(certificates))
}

fn file(env: &Environment, variable: &'static str) -> Result<Option<String>> {
    let Some(path) = env.raw(variable) else { return Ok(None) };
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE).read_to_string(&mut text)) {
        Ok(_) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(why) => Err(invalid(variable, format!("cannot read the file that it names: {why}"))),
    }
}

/// Leaves out the value, since a secret may have been put where its file's name belongs.
fn invalid(variable: &'static str, reason: impl Into<String>) -> Error {
    Error::InvalidVariable { variable, value: None, reason: reason.into() }
}
