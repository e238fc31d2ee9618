"""Write predictions as rows and files."""
