//! `devices list`: every platform and device.

mod json;
mod text;

use accel_device::{Error, PlatformKind, Survey, System, Unavailable};
use serde_json::Value;

use crate::output::Report;

#[derive(clap::Args)]
pub struct Args {
    /// Exit 1 unless this platform (cuda, tpu or host) has a usable device
    #[arg(long, value_name = "PLATFORM")]
    require: Option<PlatformKind>,
}

pub struct Listing {
    platforms: Vec<(PlatformKind, Survey)>,
    /// `None` if a platform in `ACCEL_PLATFORMS` fails.
    default: Option<PlatformKind>,
    /// Why a platform that `--require` or `ACCEL_PLATFORMS` asks for cannot be used.
    unmet: Option<Unavailable>,
}

pub fn run(system: &System, args: &Args) -> anyhow::Result<Listing> {
    let (default, unmet) = match system.choose() {
        Ok(choice) => (Some(choice.platform()), None),
        Err(Error::Unavailable(why)) => (None, Some(why)),
        Err(error) => return Err(error.into()),
    };
    let unmet = args.require.and_then(|kind| system.platform(kind).devices().err()).or(unmet);
    let platforms = system.platforms().iter().map(|each| (each.kind(), each.survey())).collect();
    Ok(Listing { platforms, default, unmet })
}

impl Report for Listing {
    fn text(&self) -> String {
        text::listing(self)
    }

    fn json(&self) -> Value {
        json::listing(self)
    }

    fn complaint(&self) -> Option<String> {
        self.unmet.as_ref().map(Unavailable::to_string)
    }
}
