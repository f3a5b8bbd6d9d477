//! The certificates and the login, from variables and the files that they name.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use encoding_rs::UTF_8;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use rustls::sign::CertifiedKey;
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

/// Does not implement `Debug`, so that the password cannot be logged.
pub(super) struct Login {
    pub(super) user: String,
    pub(super) password: String,
}

pub(super) fn read(env: &Environment) -> Result<Settings> {
    #[allow(deprecated, reason = "the other provider is a far larger build, and may need CMake")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(certificates(env, CA)?.map_or(RootCerts::WebPki, RootCerts::from))
        .client_cert(client_certificate(env, &provider)?)
        .unversioned_rustls_crypto_provider(Arc::new(provider));
    Ok(Settings { tls: tls.build(), login: login(env)? })
}

fn client_certificate(env: &Environment, provider: &CryptoProvider) -> Result<Option<ClientCert>> {
    let (chain, pem) = match (certificates(env, CERT)?, pem_file(env, KEY)?) {
        (None, None) => return Ok(None),
        (Some(_), None) => return Err(env.missing(KEY, CERT)),
        (None, Some(_)) => return Err(env.missing(CERT, KEY)),
        (Some(chain), Some(pem)) => (chain, pem),
    };
    let (Ok(key), Ok(der)) = (PrivateKey::from_pem(&pem), PrivateKeyDer::from_pem_slice(&pem))
    else {
        return Err(invalid(KEY, "its file has no unencrypted key in PEM form"));
    };
    // ureq panics on a pair that rustls refuses.
    CertifiedKey::from_der(vec![chain[0].der().to_vec().into()], der, provider)
        .map_err(|why| invalid(KEY, format!("cannot be used with {CERT}: {why}")))?;
    Ok(Some(ClientCert::new_with_certs(&chain, key)))
}

fn login(env: &Environment) -> Result<Option<Login>> {
    let given = env.raw(PASSWORD).map(|password| password.to_string_lossy().into_owned());
    let password = match (given, file(env, PASSWORD_FILE)?) {
        (Some(_), Some(_)) => return Err(invalid(PASSWORD, format!("set beside {PASSWORD_FILE}"))),
        (_, Some(text)) if text.trim().is_empty() => {
            return Err(invalid(PASSWORD_FILE, "the file that it names is empty"));
        }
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
            Ok(Some(Login { user, password: password.trim_end().to_owned() }))
        }
    }
}

fn certificates(
    env: &Environment,
    variable: &'static str,
) -> Result<Option<Vec<Certificate<'static>>>> {
    let Some(pem) = pem_file(env, variable)? else { return Ok(None) };
    let mut certificates = Vec::new();
    for item in tls::parse_pem(&pem) {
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

/// Trims each line, since PEM text is often indented in YAML or padded by an editor.
fn pem_file(env: &Environment, variable: &'static str) -> Result<Option<Vec<u8>>> {
    let tidy = |text: String| String::from_iter(text.lines().flat_map(|line| [line.trim(), "\n"]));
    Ok(file(env, variable)?.map(|text| tidy(text).into_bytes()))
}

fn file(env: &Environment, variable: &'static str) -> Result<Option<String>> {
    let Some(path) = env.raw(variable) else { return Ok(None) };
    let unreadable =
        |why: &dyn Display| invalid(variable, format!("cannot read the file that it names: {why}"));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes));
    read.map_err(|why| unreadable(&why))?;
    let (text, is_malformed) = UTF_8.decode_with_bom_removal(&bytes);
    if is_malformed {
        return Err(unreadable(&"it is not valid UTF-8"));
    }
    Ok(Some(text.into_owned()))
}

/// Leaves out the value, since a secret may have been put where its file's name belongs.
fn invalid(variable: &'static str, reason: impl Into<String>) -> Error {
    Error::InvalidVariable { variable, value: None, reason: reason.into() }
}
