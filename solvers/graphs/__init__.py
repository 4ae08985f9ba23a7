"""Semi-supervised fits: values on the nodes of a graph, held together by its edges."""
