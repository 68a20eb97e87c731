//! Node rules whose tests need root: to own files, or to run the real program in a chroot.

mod layouts;
mod planted;
mod real_programs;
