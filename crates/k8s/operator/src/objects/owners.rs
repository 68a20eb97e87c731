//! Reads and sets owner references.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::Object;

pub fn controller_of(object: &impl Object) -> Option<&OwnerReference> {
    object.owner_references().iter().find(|owner| owner.controller == Some(true))
}

/// Makes a controller reference to the `K` with this name and UID.
pub fn owner<K: Object>(name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into(),
        kind: K::kind(&()).into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

pub fn as_owner<K: Object>(object: &K) -> OwnerReference {
    owner::<K>(&object.name_any(), &object.uid().unwrap_or_default())
}

/// Makes `controller` the object's controller, keeping its other owners.
pub fn set_controller(object: &mut impl Object, controller: OwnerReference) {
    if controller_of(object) != Some(&controller) {
        object
            .owner_references_mut()
            .retain(|owner| owner.controller != Some(true) && owner.uid != controller.uid);
        object.owner_references_mut().push(controller);
    }
}

/// Returns the metadata for a new object that `parent` controls.
pub fn child_of(parent: &impl Object, name: String) -> ObjectMeta {
    ObjectMeta { name: Some(name), owner_references: Some(vec![as_owner(parent)]), ..ObjectMeta::default() }
}

/// Who controls an existing object whose name a parent wants for its child.
#[derive(Debug, PartialEq)]
pub enum Ownership {
    Child,
    /// The child of a deleted parent of the same name. Its results must not be reused.
    Leftover,
    Ownerless,
    /// Controlled by the object that this names.
    Foreign(String),
}

pub fn ownership<P: Object>(parent: &P, object: &impl Object) -> Ownership {
    match controller_of(object) {
        None => Ownership::Ownerless,
        Some(owner) if Some(&owner.uid) == parent.meta().uid.as_ref() => Ownership::Child,
        Some(owner) if owner.kind == P::kind(&()) && owner.name == parent.name_any() => Ownership::Leftover,
        Some(owner) => Ownership::Foreign(format!("{} {}", owner.kind, owner.name)),
    }
}
