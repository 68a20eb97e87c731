//! Classifies and validates the addresses of the objects that fixes write.

use stanchion_crds::{Address, names};
use stanchion_machine_config::GROUP;

#[derive(Debug, thiserror::Error)]
pub enum InvalidAddress {
    #[error("{0:?} is not {1}")]
    Malformed(String, &'static str),
    #[error("the {0} has no metadata.name")]
    Unnamed(String),
}

pub fn is_machine_config(address: &Address) -> bool {
    address.kind == "MachineConfig" && address.group() == GROUP
}

pub fn is_kubelet_config(address: &Address) -> bool {
    address.kind == "KubeletConfig" && address.group() == GROUP
}

/// Refuses an address that could send a request to another URL than the object's.
pub fn validate(address: &Address) -> Result<(), InvalidAddress> {
    let Address { api_version, kind, namespace, name } = address;
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.:@".contains(letter);
    if api_version.split('/').count() > 2 || !api_version.split('/').all(names::is_valid) {
        Err(InvalidAddress::Malformed(api_version.clone(), "an API version"))
    } else if !namespace.is_empty() && !names::is_valid(namespace) {
        Err(InvalidAddress::Malformed(namespace.clone(), "a namespace's name"))
    } else if name.is_empty() {
        Err(InvalidAddress::Unnamed(kind.clone()))
    } else if name.starts_with('.') || !name.chars().all(is_plain) {
        Err(InvalidAddress::Malformed(name.clone(), "an object's name"))
    } else {
        Ok(())
    }
}
