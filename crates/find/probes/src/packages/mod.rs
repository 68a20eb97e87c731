//! Package databases, read from their files: the root's own programs are never run, nothing is
//! locked or written, and only one package is in memory at a time.

mod berkeley;
mod database;
mod dpkg;
mod header;
mod ndb;
mod rpm;
mod shipped;
mod sqlite;
mod vendor;
mod verify;

pub(crate) use dpkg::dpkg_info;
pub(crate) use rpm::{Package, rpm_info};
pub use vendor::{PackageDatabaseError, VendorDigests};
pub(crate) use verify::rpm_verify_file;
