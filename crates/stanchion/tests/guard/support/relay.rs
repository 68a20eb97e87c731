use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, RwLock};
use std::thread;

/// Stands in for a Service: each new connection goes to the next backend, and open ones stay put.
pub struct Relay {
    pub port: u16,
    backends: Arc<RwLock<Vec<u16>>>,
    /// No byte passes while this is held for writing.
    pub gate: Arc<RwLock<()>>,
}

impl Relay {
    pub fn start(backends: &[u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Self { port, backends: Arc::new(RwLock::new(backends.into())), gate: Arc::default() };
        let (backends, gate) = (relay.backends.clone(), relay.gate.clone());
        thread::spawn(move || {
            for (turn, caller) in listener.incoming().flatten().enumerate() {
                let backends = backends.read().unwrap().clone();
                let Ok(backend) = TcpStream::connect(("127.0.0.1", backends[turn % backends.len()])) else {
                    continue;
                };
                pipe(caller.try_clone().unwrap(), backend.try_clone().unwrap(), gate.clone());
                pipe(backend, caller, gate.clone());
            }
        });
        relay
    }

    pub fn route_to(&self, backends: &[u16]) {
        *self.backends.write().unwrap() = backends.into();
    }
}

fn pipe(mut from: TcpStream, mut to: TcpStream, gate: Arc<RwLock<()>>) {
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(gate.read());
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
