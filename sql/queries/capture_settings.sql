@exact_text@ SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off
