"""An agent in the user's own terms: ids, columns, catalogues and files of users."""
