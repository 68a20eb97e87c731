//! Which parts of a variable an expression can read.

use crate::tree::{Node, Operation};

/// Adds the keys that each use of the variable selects from it, outermost first.
pub(crate) fn collect<'n>(node: &'n Node, variable: usize, found: &mut Vec<Vec<&'n str>>) {
    match path(node, variable) {
        Some(keys) => found.push(keys),
        None => node.operands.iter().for_each(|operand| collect(operand, variable, found)),
    }
}

fn path(node: &Node, variable: usize) -> Option<Vec<&str>> {
    let key: &str = match (&node.operation, &node.operands[..]) {
        (Operation::Variable(position), _) => return (*position == variable).then(Vec::new),
        (Operation::Field(name) | Operation::OptionalField(name) | Operation::Has(name), _) => name,
        (Operation::Index | Operation::OptionalIndex, [_, key]) => key.constant()?.as_str()?,
        _ => return None,
    };
    let mut keys = path(node.operands.first()?, variable)?;
    keys.push(key);
    Some(keys)
}

#[cfg(test)]
mod tests {
    use crate::Program;

    #[test]
    fn a_path_ends_at_the_first_key_that_is_computed() {
        let source = "a.?b['c'].hasValue() && has(a.d) && a.e[z.f].g && a.h.all(x, x.i == size(a))";
        let program = Program::compile(source, &["z", "a"]).unwrap();
        assert_eq!(program.selections(1), [&["b", "c"][..], &["d"], &["e"], &["h"], &[]]);
        assert_eq!(program.selections(0), [["f"]]);
    }
}
