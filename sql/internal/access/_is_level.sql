-- One empty function per access level, which that level may execute. So has_function_privilege tells whether
-- a role has a level, itself or through a group.
CREATE OR REPLACE FUNCTION @schema@._is_writer() RETURNS void LANGUAGE sql AS '';
CREATE OR REPLACE FUNCTION @schema@._is_publisher() RETURNS void LANGUAGE sql AS '';
CREATE OR REPLACE FUNCTION @schema@._is_operator() RETURNS void LANGUAGE sql AS '';
CREATE OR REPLACE FUNCTION @schema@._is_consumer() RETURNS void LANGUAGE sql AS '';
