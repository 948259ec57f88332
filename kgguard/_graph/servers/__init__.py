"""The graph and its search indexes in Neo4j or FalkorDB, which several gateways can share."""
