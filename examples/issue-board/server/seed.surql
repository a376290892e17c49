DEFINE FIELD OVERWRITE title ON issues TYPE string ASSERT string::len($value) > 0 AND string::len($value) <= 120;

UPDATE projects:demo SET name = 'Website';
CREATE projects:finance SET name = 'Finance', owner = users:owner;
CREATE members SET project = projects:finance, user = users:owner;

INSERT INTO issues [
    { project: projects:demo, title: 'Checkout fails on slow connections', priority: 9, budget: 1200 },
    { project: projects:finance, title: 'Close the quarter', priority: 8, budget: 4000 },
    { project: projects:demo, title: 'Search ignores accents', priority: 7, budget: 600 },
    { project: projects:finance, title: 'Renew the hosting contract', priority: 6, budget: 9500 },
    { project: projects:demo, title: 'Add a dark theme', priority: 5, budget: 800 },
    { project: projects:demo, title: 'Compress the hero images', priority: 4 },
    { project: projects:demo, title: 'Reword the sign-up email', priority: 3, budget: 150 },
    { project: projects:demo, title: 'Fix the footer links', priority: 1 },
    { project: projects:demo, title: 'Renew the certificate', priority: 8, done: true },
    { project: projects:finance, title: 'Send the invoices', priority: 5, budget: 300, done: true }
];
