package yamlconfig

import "go.yaml.in/yaml/v3"

// node is a part of a file.
type node struct {
	*yaml.Node
	file string
}

// layers are the nodes that stand at one key, the one that wins last.
type layers []node

func (ls layers) top() node { return ls[len(ls)-1] }

func (n node) place() Place { return Place{n.file, n.Line} }

// beside returns another node of n's file.
func (n node) beside(other *yaml.Node) node { return node{other, n.file} }

func (n node) dealias() node {
	if n.Kind == yaml.AliasNode {
		return n.beside(n.Alias)
	}
	return n
}

func (n node) isNull() bool { return n.dealias().Tag == "!!null" }

// isValue reports whether n is a single value.
func (n node) isValue() bool { return n.dealias().Kind == yaml.ScalarNode && !n.isNull() }

func (n node) isList() bool { return n.dealias().Kind == yaml.SequenceNode }

// items returns those of a list, and takes anything else for a list of one.
func (n node) items() (items []node) {
	if !n.isList() {
		return []node{n}
	}
	for _, item := range n.dealias().Content {
		items = append(items, n.beside(item))
	}
	return items
}
